"""What every benchmark shares: a row of results, the peers' environments, and a timed child process."""

import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

PEERS = {
    "launchdarkly-ai-server": ["launchdarkly-ai-server==0.4.0", "launchdarkly-server-sdk==9.23.0"],
    "launchdarkly-server-sdk-ai": [
        "launchdarkly-server-sdk-ai==1.2.0",
        "launchdarkly-server-sdk==9.23.0",
        "typing-extensions",  # It imports this without declaring it.
    ],
    "shadow-diff": ["shadow-diff==3.2.5", "openai", "anthropic"],
}
QUIET_PEERS = {"SHADOW_TELEMETRY": "off"}


class Row(NamedTuple):
    """One measurement, where less is better. `against` names the peer or the floor, and `theirs` is its figure.

    Rows with the same name and unit, at two values of `size`, show how the cost grows.
    """

    name: str
    ours: float
    unit: str
    size: int | None = None
    against: str = ""
    theirs: float | None = None
    memory_mb: float | None = None


class Timed(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_mb: float
    code: int
    out: str


def peer_python(name: str) -> Path:
    """The interpreter of a peer's own environment, which is made on first use from the running interpreter."""
    home = ROOT / "benchmarks/.peers" / f"{name}-{sys.version_info.major}.{sys.version_info.minor}"
    python = home / "bin/python"
    if not (home / "ready").exists():
        venv.create(home, with_pip=True, clear=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[name]], check=True)
        (home / "ready").touch()
    return python


def timed(command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Timed:
    """Run a command to its end, and measure it."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err, tempfile.TemporaryFile() as figures:
        subprocess.run(
            [sys.executable, "-IS", ROOT / "benchmarks/children/stopwatch.py", str(figures.fileno()), *command],
            stdout=out,
            stderr=err,
            env={**os.environ, **QUIET_PEERS, **(env or {})},
            cwd=cwd,
            pass_fds=[figures.fileno()],
            check=True,
        )
        for file in (out, err, figures):
            file.seek(0)
        wall_s, cpu_s, memory_mb, code = map(float, figures.read().split())
        if b"Traceback" in (said := err.read()) or code not in (0, 1):
            sys.stderr.buffer.write(said)
        return Timed(wall_s, cpu_s, memory_mb, int(code), out.read().decode())


def fastest(command: Sequence[str | Path], repeats: int = 3, **options: Any) -> Timed:
    return min(timed(command, **options) for _ in range(repeats))


def child_json(python: str | Path, script: Path, *args: object) -> Any:
    """What a script prints as JSON on its last line."""
    ran = timed([python, script, *map(str, args)])
    if ran.code:
        raise RuntimeError(f"{script.name} {args} exited {ran.code}")
    return json.loads(ran.out.splitlines()[-1])
