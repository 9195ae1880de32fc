"""The size of a base install, and the start of the light commands, beside shadow-diff."""

import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import PEERS, ROOT, Row, peer_python
from benchmarks.turns import beside, in_turns

_LIGHT = (["--help"], ["init"], ["traces"], ["cost"], ["flags", "check"], ["shadow", "list"])


def _installed_mb(home: Path, requirement: str | Path) -> float:
    venv.create(home, symlinks=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "-q", requirement], check=True
    )
    return sum(path.lstat().st_blocks for path in home.rglob("*")) * 512 / 2**20


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, env = Path(name), {"LDAI_DB": f"{name}/runs.db", "OPENAI_API_KEY": ""}
        ldai, setting = Path(sys.executable).with_name("ldai"), {"env": env, "cwd": folder}
        if full:
            ours, theirs = (
                _installed_mb(folder / "ours", ROOT),
                _installed_mb(folder / "theirs", PEERS["shadow-diff"][0]),
            )
            yield Row("base install", ours, "MB", None, "shadow-diff", theirs)
        in_turns([ldai, "init"], [sys.executable, "app.py"], rounds=1, **setting)
        shadow = peer_python("shadow-diff").with_name("shadow")
        for words in _LIGHT:
            ours, theirs = in_turns([ldai, *words], [shadow, "--help"], rounds=7, **setting)
            yield beside(f"ldai {' '.join(words)}", None, ours, "shadow --help", theirs)
