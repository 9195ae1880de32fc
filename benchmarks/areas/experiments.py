"""How often bisect names a planted cause, the model calls that it takes, and each command's CPU time."""

import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import ldai
from benchmarks.children.experiments_planted import Planted
from benchmarks.harness import ROOT, Row, Timed, peer_python
from benchmarks.turns import Command, beside, in_turns
from examples.demo.simulated_model import SimulatedModel
from ldai.experiments import search
from ldai.store.agentlog import write_runs

_LDAI = [sys.executable, "-m", "ldai"]
_HANDLER = ("--handler", "benchmarks.children.experiments_planted:handler")
_CONFIGS = ("baseline.json", "candidate.json")
_SIDES = ("--baseline-config", _CONFIGS[0], "--candidate-config", _CONFIGS[1])
_CHILDREN = ROOT / "benchmarks/children"
_INPUTS = 100

Stays = Callable[[Iterable[int]], bool]


def _bisected(folder: Path, seeds: range, **planted: Any) -> tuple[float, float]:
    """The percentage of searches that name anything but just the planted causes, and the mean of their model calls."""
    models = [Planted(seed, **planted) for seed in seeds]
    wrong = sum(
        not model.is_named_by(
            ldai.bisect(*model.write_configs(folder), model.recordings(_INPUTS), handler=model, concurrency=1)
        )
        for model in models
    )
    return 100 * wrong / len(models), statistics.fmean(model.calls for model in models)


def _named_by_chance(folder: Path, seeds: range, inputs: int) -> float:
    """The percentage of searches that name a cause where none is planted, and a request always gets one answer."""
    models = [Planted(seed, causes=0, is_deterministic=True) for seed in seeds]
    found = (ldai.bisect(*m.write_configs(folder), m.recordings(inputs), handler=m, concurrency=1) for m in models)
    return 100 * sum(bool(diagnosis.causes) for diagnosis in found) / len(models)


def _each_in_turn(suspects: search.Mixture, stays: Stays) -> search.Mixture:
    """In place of halving: undo one change at a time. Each trial, and the steps before and after, are the same."""
    return frozenset(change for change in sorted(suspects) if not stays(suspects - {change}))


def _accuracy(folder: Path, seed: int, searches: int) -> Iterator[Row]:
    seeds = range(seed, seed + searches)
    for causes, name, most in ((1, "one cause", 5), (2, "an interaction", 10), (0, "no cause", 5)):
        wrong, calls = _bisected(folder, seeds, causes=causes)
        yield Row(f"bisect, {name}: wrong in {searches} searches", wrong, "%", 8, "the most allowed", most)
        yield Row(f"bisect, {name}: model calls", calls, "calls", 8)
    chance = _named_by_chance(folder, seeds, 5)
    yield Row(f"bisect, no cause, 5 inputs, deterministic: wrong in {searches}", chance, "%", 8, "the most allowed", 5)
    few = seeds[: max(searches // 4, 2)]
    wrong, calls = _bisected(folder, few, changes=32)
    with mock.patch.object(search, "_prune", _each_in_turn):
        their_wrong, their_calls = _bisected(folder, few, changes=32)
    yield Row(f"bisect, one cause: wrong in {len(few)} searches", wrong, "%", 32, "each in turn", their_wrong)
    yield Row("bisect, one cause: model calls", calls, "calls", 32, "each in turn", their_calls)


class _Project:
    """A folder with two configs and their recordings, one file a trace, in which commands run."""

    def __init__(self, folder: Path, seed: int, base_url: str, traces: int, changes: int = 8) -> None:
        self._folder, self.base_url = Path(tempfile.mkdtemp(dir=folder)), base_url
        planted = {"PLANTED_SEED": str(seed), "PLANTED_CHANGES": str(changes), "PYTHONPATH": str(ROOT)}
        self._env = planted | {"HOME": str(self._folder), "XDG_CACHE_HOME": "", "LDAI_SEMANTIC": "lexical"}
        self._env |= {"OPENAI_API_KEY": "unused", "OPENAI_BASE_URL": base_url}
        model = Planted(seed, changes, rates=(0.0, 0.7), failure="refuses")
        model.write_configs(self._folder)
        for side, changed in (("old", False), ("new", True)):
            (self._folder / side).mkdir()
            write_runs(self._folder / f"{side}.agentlog", runs := model.recordings(traces, changed))
            for run in runs:
                write_runs(self._folder / side / f"{run.id}.agentlog", [run])
        shutil.copytree(self._folder / "old", self._folder / "fixed")

    def in_turns(self, *commands: Command, **options: Any) -> list[Timed]:
        return in_turns(*commands, env=self._env, cwd=self._folder, **options)

    def model_calls(self, command: Command) -> int:
        [ran] = self.in_turns([*command, "--json"], rounds=1, exits=(0, 1))
        return json.loads(ran.out)["model_calls"]

    def forget_prices(self) -> None:
        shutil.rmtree(self._folder / ".cache", ignore_errors=True)


def _shadow() -> Path:
    return peer_python("shadow-diff").with_name("shadow")


def _beside_shadow_diff(project: _Project, size: int) -> Iterator[Row]:
    """The same words go to both programs, and neither calls a model."""
    diagnose = (
        f"diagnose-pr {' '.join(_SIDES)} --traces old --candidate-traces new --max-traces {size} "
        "--out OWN.json --pr-comment OWN.md --fail-on none"
    )
    for name, words, options in (
        ("replay --backend mock", f"replay {_CONFIGS[1]} --baseline old.agentlog --backend mock -o OWN.agentlog", {}),
        ("bisect, no back end", f"bisect {' '.join(_CONFIGS)} --traces old.agentlog --backend none", {"rounds": 1}),
        ("diagnose-pr, recorded, no prices cached", diagnose, {"rounds": 2, "before_each": project.forget_prices}),
        ("diagnose-pr, recorded", diagnose, {"rounds": 4}),
        ("verify-fix", "verify-fix --report OWN.json --traces old --fixed-traces fixed --out OWN-fix.json", {}),
    ):
        sides = [*_LDAI, *words.replace("OWN", "ours").split()], [_shadow(), *words.replace("OWN", "theirs").split()]
        ours, theirs = project.in_turns(*sides, **options)
        yield beside(f"ldai {name}", size, ours, "shadow-diff", theirs)


def _over_http(project: _Project, size: int, peer_bisects: bool, rounds: int) -> Iterator[Row]:
    bare = (sys.executable, _CHILDREN / "experiments_bare_sdk.py", project.base_url)
    for name, words, calls in (
        ("replay --base-url", ("replay", _CONFIGS[1], "--baseline", "old.agentlog", "-o", "http.agentlog"), size),
        ("replay --swap-step", ("replay", "old.agentlog", "--swap-step", size, "--with-input", "Where is it?"), 1),
    ):
        ours, floor = project.in_turns([*_LDAI, *words, "--base-url", project.base_url], [*bare, calls], rounds=rounds)
        yield beside(f"ldai {name}", size, ours, "the SDK's calls alone", floor)
    if peer_bisects:
        words = ("bisect", *_CONFIGS, "--traces", "old.agentlog", "--backend", "openai")
        ours, theirs = project.in_turns([*_LDAI, *words], [_shadow(), *words], rounds=1, exits=(0, 1))
        yield beside("ldai bisect --backend openai", size, ours, "shadow-diff", theirs)


def _searches(project: _Project, changes: int) -> Iterator[Row]:
    for name, words in {"bisect": _CONFIGS, "diagnose-pr": _SIDES}.items():
        command = (*_LDAI, name, *words, "--traces", "old", *_HANDLER)
        bare = (sys.executable, _CHILDREN / "experiments_bare_handler.py", "old", calls := project.model_calls(command))
        ours, floor = project.in_turns(command, bare, rounds=2, exits=(0, 1))
        yield beside(f"ldai {name} --handler, by changes", changes, ours, f"its {calls} calls alone", floor)


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, SimulatedModel(delay=0) as model:
        folder = Path(name)
        for size in (100, 1_000) if full else (20, 200):
            project = _Project(folder, seed, model.base_url, size)
            yield from _beside_shadow_diff(project, size)
            # shadow-diff's live bisect takes half a second of CPU for each trace.
            yield from _over_http(project, size, peer_bisects=size <= 100, rounds=3 if full else 1)
        for changes in (8, 80):
            yield from _searches(_Project(folder, seed, model.base_url, _INPUTS, changes), changes)
        yield from _accuracy(folder, seed, 60 if full else 6)
