"""Loading and reloading a flags file beside ldclient's own file source, and the commands that work on one."""

import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ldclient
from ldclient.integrations import Files
from ldclient.integrations.test_data import TestData
from ldclient.versioned_data_kind import FEATURES
from mystace import MustacheRenderer
from ruamel.yaml import YAML

from benchmarks.harness import ROOT, Row
from benchmarks.turns import beside, in_turns, least_ms
from ldai.flags.file import FileDataSource
from ldai.flags.local_shadows import LocalShadows
from ldai.flags.short_form import expand

_LDAI = [sys.executable, "-m", "ldai"]
_BARE = ROOT / "benchmarks/children/flags_bare.py"
# Each command, and the job of its floor.
_COMMANDS = {
    "flags check": "read",
    "flags explain bot-0 --context u1": "explain",
    "shadow add bot-0 large": "edit",
    "shadow list": "read",
    "shadow stop bot-0": "edit",
    "doctor --db runs.db": "doctor",
}
_WORDS = ("order", "refund", "parcel", "{{name}}", "politely", "check", "the", "and")


def _short_form(configs: int, rng: random.Random) -> dict[str, Any]:
    def variation(model: str) -> dict[str, Any]:
        return {"provider": "OpenAI", "model": model, "instructions": " ".join(["Help", *rng.choices(_WORDS, k=80)])}

    return {
        "configs": {
            f"bot-{number}": {
                "serve": "large",
                "variations": {"large": variation("gpt-4o"), "small": variation("gpt-4o-mini")},
                "rules": [{"when": {"plan": "free"}, "serve": "small"}],
                "shadows": [{"variation": "small", "rate": 0.25}],
            }
            for number in range(configs)
        }
    }


def _client(source: Any) -> ldclient.LDClient:
    return ldclient.LDClient(ldclient.Config("local", update_processor_class=source, send_events=False))


def _load(make: Callable[[Path], Any], path: Path) -> None:
    _client(make(path)).close()


def _theirs(path: Path) -> Any:
    return Files.new_data_source(paths=[str(path)], auto_update=True)


def _edit_to_served_ms(source: Any, path: Path, rng: random.Random) -> float:
    data, context, waits = json.loads(path.read_text()), ldclient.Context.create("u1"), []
    with _client(source) as client:
        for _ in range(5):
            # An edit falls anywhere between two polls.
            time.sleep(rng.random() / 2)
            data["flags"]["bot-0"]["variations"][0]["model"]["name"] = name = f"model-{time.time_ns()}"
            path.write_text(json.dumps(data))
            start = time.perf_counter()
            while client.variation("bot-0", context, None)["model"]["name"] != name:
                time.sleep(0.002)
            waits.append(time.perf_counter() - start)
    return statistics.mean(waits) * 1000


def _parse(path: Path) -> None:
    YAML(typ="safe", pure=True).load(path)


def _bare_load(short: Path, export: dict[str, Any]) -> None:
    """What the libraries do of a load: parse the YAML, compile each template, and start a client on decoded flags."""
    _parse(short)
    for flag in export["flags"].values():
        FEATURES.decode(flag)
        for value in flag["variations"][:-1]:
            MustacheRenderer.from_template(value["instructions"])
    _client(TestData()).close()


def _loading(folder: Path, data: dict[str, Any], rng: random.Random) -> Iterator[Row]:
    short, export, local = folder / "flags.yaml", folder / "flags.json", folder / "shadows.yaml"
    size, cpu_ms = len(data["configs"]), partial(least_ms, rounds=5, clock=time.process_time)
    export.write_text(json.dumps(expanded := expand(data)))
    entries = {key: [{"variation": "new", "rate": 0.1, "changes": {"model": "new"}}] for key in data["configs"]}
    YAML().dump({"shadows": entries}, local)
    # ldclient parses JSON as YAML wherever PyYAML is installed, which is far slower.
    peer = "ldclient's file source" + (", with PyYAML" if "yaml" in sys.modules else "")
    ours, theirs = cpu_ms(partial(_load, FileDataSource, export), partial(_load, _theirs, export))
    yield Row("load exported JSON", ours, "ms", size, peer, theirs)
    ours, theirs = cpu_ms(partial(_load, FileDataSource, short), partial(_bare_load, short, expanded))
    yield Row("load short YAML", ours, "ms", size, "the libraries alone", theirs)
    ours, theirs = cpu_ms(lambda: LocalShadows(local).close(), partial(_parse, local))
    yield Row("load shadows file", ours, "ms", size, "parsing alone", theirs)
    ours, theirs = (_edit_to_served_ms(make(export), export, rng) for make in (FileDataSource, _theirs))
    yield Row("edit to served", ours, "ms", size, peer, theirs)


def _commands(path: Path, size: int) -> Iterator[Row]:
    restore = partial(path.write_bytes, path.read_bytes())
    for words, job in _COMMANDS.items():
        sides = [*_LDAI, *words.split(), "--flags", path], [sys.executable, _BARE, job, path]
        ours, floor = in_turns(*sides, cwd=path.parent, before_each=restore)
        yield beside(
            f"ldai {' '.join(words.partition(' --')[0].split()[:2])}", size, ours, "the libraries alone", floor
        )


def rows(seed: int, full: bool) -> Iterator[Row]:
    rng = random.Random(seed)
    bare = [sys.executable, "-c", "import click, pydantic; pydantic.TypeAdapter(int).json_schema()"]
    ours, floor = in_turns([*_LDAI, "flags", "schema"], bare)
    yield beside("ldai flags schema", None, ours, "the libraries alone", floor)
    with tempfile.TemporaryDirectory() as name:
        for size in (5, 50, 500) if full else (5, 50):
            YAML().dump(data := _short_form(size, rng), path := Path(name, "flags.yaml"))
            yield from _loading(Path(name), data, rng)
            yield from _commands(path, size)
