"""The command that a report suggests for a rejected live shadow."""

import re
import shlex

from ldai.compare.options import Options
from ldai.compare.result import Comparison

_URL_PASSWORD = re.compile(r"(://[^/:]*):.*(?=@)|(?<=[?&])\w*password=[^&]*")
# A search that lacked these could not see what the report saw.
_FOR_BISECT = ("policy", "judge", "flags", "prices", "scores", "unit", "guard", "unguard")


def bisect_command(comparison: Comparison, db: str | None, options: Options | None = None) -> str | None:
    """None for any other comparison. Reports are passed around, so the command holds no password."""
    if comparison.verdict != "reject" or not comparison.shadow_id or comparison.is_control or comparison.superseded:
        return None
    words = ["ldai", "bisect", "--shadow", comparison.shadow_id, "--config", comparison.config]
    if db:
        words += ["--db", _URL_PASSWORD.sub(r"\1", db)]
    options = options or {}
    for name in _FOR_BISECT:
        value = options.get(name)
        if value and isinstance(value, str | list):
            words += [f"--{name}", value if isinstance(value, str) else ",".join(value)]
    for axis, harm in (options.get("margins") or {}).items():
        words += ["--margin", f"{axis}={harm:g}"]
    return shlex.join(words)
