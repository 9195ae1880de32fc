"""The size of a base install, and the start of the light commands, beside shadow-diff."""

import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import PEERS, ROOT, Row, fastest, peer_python

_LIGHT = (["--help"], ["init"], ["traces"], ["cost"], ["flags", "check"], ["shadow", "list"])


def _installed_mb(home: Path, requirement: str | Path) -> float:
    venv.create(home, symlinks=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "-q", requirement], check=True
    )
    return sum(path.lstat().st_blocks for path in home.rglob("*")) * 512 / 2**20


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ldai, setting = Path(sys.executable).with_name("ldai"), {"env": {"LDAI_DB": f"{name}/runs.db"}, "cwd": folder}
        if full:
            ours, theirs = (
                _installed_mb(folder / "ours", ROOT),
                _installed_mb(folder / "theirs", PEERS["shadow-diff"][0]),
            )
            yield Row("base install", ours, "MB", None, "shadow-diff", theirs)
        fastest([ldai, "init"], 1, **setting)
        fastest([sys.executable, "app.py"], 1, cwd=folder, env={**setting["env"], "OPENAI_API_KEY": ""})
        theirs = fastest([peer_python("shadow-diff").with_name("shadow"), "--help"], 7).wall_s * 1000
        for words in _LIGHT:
            ran = fastest([ldai, *words], 7, **setting)
            if ran.code:
                raise RuntimeError(f"ldai {words} exited {ran.code}")
            yield Row(f"ldai {' '.join(words)}", ran.wall_s * 1000, "ms", None, "shadow --help", theirs, ran.memory_mb)
