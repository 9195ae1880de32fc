"""How far an experiment has come, and what it has cost."""

from ldai.core.wording import counted
from ldai.experiments.options import Progress
from ldai.experiments.spend import Spend
from ldai.reports.amounts import money


def progress_text(progress: Progress) -> str:
    done, total, cost, estimated = progress
    parts = [f"Replays: {done:,}" + ("" if total is None else f" of {total:,}")]
    if cost:
        parts.append(f"{money(cost)} so far")
    if total:
        parts.append("cost unknown" if estimated is None else f"estimated cost {money(estimated)}")
    return ", ".join(parts)


def spend_text(spend: Spend) -> str:
    cost = "cost unknown" if spend.cost is None else f"about {money(spend.cost)}"
    resumed = f"; {counted(spend.resumed, 'replay')} kept from an earlier try" if spend.resumed else ""
    stopped = {None: "", "max_cost": " Stopped at --max-cost.", "interrupted": " Interrupted."}[spend.stopped]
    return f"{counted(spend.model_calls, 'model call')}, {cost}{resumed}.{stopped}"
