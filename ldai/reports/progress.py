"""How far an experiment has come, and what it has cost."""

from ldai.experiments.options import Progress
from ldai.reports import figures


def progress_text(progress: Progress) -> str:
    done, total, cost, estimated = progress
    parts = [f"Replays: {done:,}" + ("" if total is None else f" of {total:,}")]
    if cost:
        parts.append(f"{figures.money(cost)} so far")
    if total:
        parts.append("cost unknown" if estimated is None else f"estimated cost {figures.money(estimated)}")
    return ", ".join(parts)
