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
from ruamel.yaml import YAML

from benchmarks.harness import Row, Timed, fastest, timed
from ldai.flags.file import FileDataSource
from ldai.flags.local_shadows import LocalShadows
from ldai.flags.short_form import expand

_LDAI = [sys.executable, "-m", "ldai"]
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


def _cpu_ms(action: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times) * 1000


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


def _commands(path: Path, size: int, floor: Timed) -> Iterator[Row]:
    commands = {
        "flags check": ["flags", "check"],
        "flags explain": ["flags", "explain", "bot-0", "--context", "u1"],
        "shadow add": ["shadow", "add", "bot-0", "large", "--id", "added"],
        "shadow list": ["shadow", "list"],
        "shadow stop": ["shadow", "stop", "added"],
        "doctor": ["doctor", "--db", str(path.with_name("runs.db"))],
    }
    for name, words in commands.items():
        ran = timed([*_LDAI, *words, "--flags", path])
        if ran.code:
            raise RuntimeError(f"ldai {name} exited {ran.code}")
        yield Row(f"ldai {name}", ran.wall_s, "s", size, "ldai --help", floor.wall_s, ran.memory_mb)


def rows(seed: int, full: bool) -> Iterator[Row]:
    rng, floor = random.Random(seed), fastest([*_LDAI, "--help"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield Row("ldai init", timed([*_LDAI, "init", folder / "new"]).wall_s, "s", None, "ldai --help", floor.wall_s)
        for size in (5, 50, 500) if full else (5, 50):
            data = _short_form(size, rng)
            short, export, local = folder / "flags.yaml", folder / "flags.json", folder / "shadows.yaml"
            YAML().dump(data, short)
            export.write_text(json.dumps(expand(data)))
            entries = {key: [{"variation": "new", "rate": 0.1, "changes": {"model": "new"}}] for key in data["configs"]}
            YAML().dump({"shadows": entries}, local)
            # ldclient parses JSON as YAML wherever PyYAML is installed, which is far slower.
            peer = "ldclient's file source" + (", with PyYAML" if "yaml" in sys.modules else "")
            theirs = _cpu_ms(partial(_load, _theirs, export))
            yield Row("load exported JSON", _cpu_ms(partial(_load, FileDataSource, export)), "ms", size, peer, theirs)
            parsing = _cpu_ms(partial(YAML(typ="safe", pure=True).load, short))
            ours = _cpu_ms(partial(_load, FileDataSource, short))
            yield Row("load short YAML", ours, "ms", size, "parsing alone", parsing)
            parsing = _cpu_ms(partial(YAML(typ="safe", pure=True).load, local))
            ours = _cpu_ms(lambda path=local: LocalShadows(path).close())
            yield Row("load shadows file", ours, "ms", size, "parsing alone", parsing)
            ours, theirs = (_edit_to_served_ms(make(export), export, rng) for make in (FileDataSource, _theirs))
            yield Row("edit to served", ours, "ms", size, peer, theirs)
            yield from _commands(short, size, floor)
