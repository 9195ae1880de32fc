"""Runs recorded traffic through a candidate, and compares it with the baseline."""

import dataclasses
import importlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from ldai.compare.result import Comparison
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.redaction import default_redactor
from ldai.core.run import Run
from ldai.core.values import Json
from ldai.experiments.config_files import ConfigSource, read_config
from ldai.experiments.configs import Config
from ldai.experiments.options import Options
from ldai.experiments.playback import playback
from ldai.experiments.rendering import AS_RECORDED
from ldai.experiments.rerun import Order, Walk
from ldai.experiments.setup import Setup
from ldai.experiments.spend import Spend
from ldai.experiments.traffic import Traces, read_traces, replayable, sample_traces
from ldai.store.agentlog import write_runs
from ldai.store.agentlog.writer import records_of, write_records

_NOT_TESTED = "No model was called: the answers are recorded ones, so the candidate was not tested."


@dataclasses.dataclass(frozen=True)
class Replay:
    """`runs` are the candidate's, in the recording's order. `left` were not started, and `skipped` cannot be."""

    runs: tuple[Run, ...]
    comparison: Comparison | None
    spend: Spend
    left: int
    skipped: Mapping[str, int]
    notes: tuple[str, ...]

    @property
    def fates(self) -> dict[str, int]:
        return dict(Counter(run.status for run in self.runs))

    def to_json(self) -> dict[str, Json]:
        counts = {"replayed": len(self.runs), "left": self.left, "skipped": dict(self.skipped), "fates": self.fates}
        comparison = self.comparison and self.comparison.to_json()
        return {**counts, **self.spend._asdict(), "notes": list(self.notes), "comparison": comparison}


def replay(
    config: ConfigSource,
    baseline: Traces | None = None,
    *,
    output: FilePath | None = None,
    rerun_baseline: bool = False,
    max_traces: int | None = None,
    walk: Walk | None = None,
    branch_at: int = 0,
    reference: Traces | None = None,
    task_type: str | None = None,
    **options: Unpack[Options],
) -> Replay:
    """Send recorded inputs with the config's prompt, model, parameters and tools. Tools never run.

    `baseline` is .agentlog files, folders, a store, or runs. Each file's first `branch_at` turns stay as recorded.
    """
    candidate = read_config(config, options.get("flags"))
    traffic = replayable(read_traces(baseline, task_type or candidate.config_key or None, options.get("store")))
    recorded = sample_traces(traffic.required(), max_traces) if max_traces else traffic.required()
    orders = _orders(recorded, candidate, branch_at)
    if (options.get("backend") == "positional") != (reference is not None):
        raise InputError("--backend positional and --reference go together.")
    if output and _holds(baseline, output):
        raise InputError(f"{output} is the recording, which would be lost. Write to another file.")
    with Setup(options, "live") as setup:
        if setup.backend is None:
            runs = playback(orders, None if reference is None else read_traces(reference))
            if output:
                # They are redacted already, and doing it again would change nothing.
                write_records(output, records_of((run, ()) for run in runs))
            return Replay(runs, None, Spend(), 0, traffic.skipped, (*traffic.notes, _NOT_TESTED))
        # Only live replays need the engine, the providers and the comparison.
        live = importlib.import_module("ldai.experiments.replay_pairs")
        compare = importlib.import_module("ldai.compare.api").compare
        experiment, unfinished = ["replay", candidate.fingerprint, recorded[0].id], [*filter(_has_turns_left, orders)]
        with live.Replayer(setup, experiment, walk, retries_failures=True) as replayer:
            pairs, notes = live.replay_pairs(replayer, unfinished, AS_RECORDED, rerun_baseline)
            made = {run.parent_id: run for _, run in pairs}
            made |= {
                order.recorded.id: default_redactor().run(order.recorded)
                for order in orders
                if not _has_turns_left(order)
            }
            runs = tuple(made[run.id] for run in recorded if run.id in made)
            if output:
                write_runs(output, runs)
            comparison = compare(pairs, **setup.comparing) if pairs else None
    comparison = comparison and dataclasses.replace(comparison, baseline="the recording", candidate=candidate.label)
    left = len(recorded) - len(runs)
    return Replay(runs, comparison, replayer.spend, left, traffic.skipped, (*traffic.notes, *notes))


def _holds(traces: Traces | None, file: FilePath) -> bool:
    sources = [traces] if isinstance(traces, str | os.PathLike) else traces or ()
    return any(Path(file).resolve() == Path(source).resolve() for source in sources if not isinstance(source, Run))


def _orders(recorded: Sequence[Run], config: Config, branch_at: int) -> list[Order]:
    orders, turns = [], Counter[str]()
    for run in recorded:
        file = run.tags.get("file", run.id)
        orders.append(Order(run, config, keep=max(branch_at - turns[file], 0)))
        turns[file] += len(run.model_steps)
    return orders


def _has_turns_left(order: Order) -> bool:
    return order.keep < len(order.recorded.model_steps)
