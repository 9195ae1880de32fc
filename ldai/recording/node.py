"""Makes a Node command load shadow-diff's recorder, from the user's own project."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ldai.core.errors import InputError

_COMMANDS = frozenset({"node", "npx", "tsx", "ts-node", "npm", "pnpm", "yarn"})
_IMPORT = "--import shadow-diff/auto"
_OLDEST = (20, 6)


def is_node_command(program: str) -> bool:
    return re.sub(r"\.(exe|cmd)$", "", Path(program).name.lower()) in _COMMANDS


def node_environment(program: str, environment: Mapping[str, str]) -> dict[str, str]:
    """NODE_OPTIONS with the recorder added. Node would only crash if it could not load it, so that is checked here."""
    _check_version(program if Path(program).stem == "node" else "node")
    folders = (Path.cwd(), *Path.cwd().parents)
    if not any((folder / name).exists() for folder in folders for name in ("node_modules/shadow-diff", ".pnp.cjs")):
        raise InputError(
            "A Node program is recorded by the shadow-diff package, which this project does not have. "
            "In the project's folder, run: npm install shadow-diff"
        )
    options = environment.get("NODE_OPTIONS", "")
    return {"NODE_OPTIONS": options if "shadow-diff/auto" in options else f"{options} {_IMPORT}".strip()}


def _check_version(node: str) -> None:
    if not shutil.which(node):
        return
    asked = subprocess.run([node, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if (found := re.match(r"v(\d+)\.(\d+)", asked.stdout)) and (int(found[1]), int(found[2])) < _OLDEST:
        raise InputError(f"Recording needs Node {_OLDEST[0]}.{_OLDEST[1]} or later, and this is {found[0]}.")
