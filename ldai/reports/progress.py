"""How far an experiment has come, and what it has cost."""

from ldai.experiments.options import Progress
from ldai.experiments.spend import Spend
from ldai.reports import figures


def progress_text(progress: Progress) -> str:
    done, total, cost, estimated = progress
    parts = [f"Replays: {done:,}" + ("" if total is None else f" of {total:,}")]
    if cost:
        parts.append(f"{figures.money(cost)} so far")
    if total:
        parts.append("cost unknown" if estimated is None else f"estimated cost {figures.money(estimated)}")
    return ", ".join(parts)


def spend_text(spend: Spend) -> str:
    cost = "cost unknown" if spend.cost is None else f"about {figures.money(spend.cost)}"
    resumed = f"; {figures.counted(spend.resumed, 'replay')} kept from an earlier try" if spend.resumed else ""
    stopped = {None: "", "max_cost": " Stopped at --max-cost.", "interrupted": " Interrupted."}[spend.stopped]
    return f"{figures.counted(spend.model_calls, 'model call')}, {cost}{resumed}.{stopped}"
