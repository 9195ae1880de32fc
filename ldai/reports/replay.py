"""A replay, as terminal text."""

import importlib

from ldai.core.wording import counted, tally
from ldai.experiments.replay import Replay
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.progress import spend_text
from ldai.reports.text import one_line


def render(replay: Replay, output: str | None, paint: Paint = PLAIN) -> str:
    done = f"Replayed {counted(len(replay.runs), 'run')}" + (f": {tally(replay.fates)}" if replay.runs else "")
    lines = [f"{done}{f'; {replay.left:,} left' if replay.left else ''}.", spend_text(replay.spend), *replay.notes]
    lines += [f"Wrote {output}."] if output else []
    verdict = []
    if replay.comparison:
        verdict.append(importlib.import_module("ldai.reports.terminal").render([replay.comparison], paint=paint))
    return "\n\n".join([*verdict, "\n".join(one_line(line, 2_000) for line in lines)])
