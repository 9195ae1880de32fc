"""Gathers the pairs of one comparison, and accounts for every run that does not make one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ldai.compare.axes import ALLOWANCES
from ldai.compare.measuring import Measured, measure
from ldai.compare.reading import Reading
from ldai.core.shadow import ShadowLink

_NEVER_ASKED = {"NoHandlerError": "no_handler", "TaskFormatError": "bad_task"}
_ENDED = frozenset({"completed", "failed", "timed_out", "diverged"})


@dataclass
class Evidence:
    """What one comparison has to go on.

    `compared` and `missing` add up to the pairs given. A candidate that failed or timed out is missing, since it has
    no answer to compare, and is in `pairs` all the same, to count against it on errors. `shortfall` is how many
    runs fewer the candidate's recording has than the baseline's.
    """

    live: bool = False
    baseline: str = "baseline"
    candidate: str = "candidate"
    config: str = ""
    shadow_id: str = ""
    is_control: bool = False
    has_control: bool = False
    superseded: bool = False
    pairs: list[Measured] = field(default_factory=list)
    compared: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    fates: dict[str, int] = field(default_factory=dict)
    facts: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    stripped: bool = False
    candidate_is_empty: bool = False
    shortfall: int = 0
    unjudged_share: float = 0.0
    judge_follows_order: bool = False
    allowances: Mapping[str, float] = field(default_factory=lambda: ALLOWANCES)
    monthly_requests: float | None = None

    @property
    def left_out(self) -> dict[str, int]:
        """What is missing from every axis, most first."""
        counted = ("failed", "timed_out", "judge_")
        return {reason: count for reason, count in self.missing.most_common() if not reason.startswith(counted)}

    @property
    def judge_missed(self) -> bool:
        """Whether a judge was asked for, and left pairs unrated."""
        return any(reason.startswith("judge_") for reason in self.missing)

    def add(self, baseline: Reading, candidate: Reading) -> Measured | None:
        """Take one pair. None means that it shows nothing about the candidate."""
        link = candidate.shadow
        stripped = link is not None and _lost_tools(baseline, candidate, link)
        self.stripped |= stripped
        if reason := _why_missing(baseline, candidate, stripped):
            self.missing[reason] += 1
            return None
        if link and (baseline.answer.latency_ms or 0) > link.timeout_ms:
            baseline = baseline._replace(answer=baseline.answer._replace(status="timed_out"), failure="timed_out")
        if stripped:
            # Without the tools' schemas its prompt is shorter, so its cost says nothing of what it would cost served.
            candidate = candidate._replace(answer=candidate.answer._replace(cost=None))
        self.pairs.append(pair := measure(baseline, candidate))
        if not pair.answered and candidate.failure in ("failed", "timed_out"):
            self.missing[candidate.answer.status] += 1
        else:
            self.compared += 1
        if stripped:
            pair.harms.pop("trajectory", None)
        return pair


def _lost_tools(primary: Reading, shadow: Reading, link: ShadowLink) -> bool:
    """Tools that the provider runs are never replayed, so a shadow loses those in either mode."""
    if link.lost_tools or primary.hosted_tools:
        return True
    return primary.functions and link.tools == "stripped" and not shadow.functions


def _why_missing(baseline: Reading, candidate: Reading, stripped: bool) -> str | None:
    if (status := candidate.answer.status) not in _ENDED:
        return status
    if reason := _NEVER_ASKED.get(candidate.error_type or ""):
        return reason
    if baseline.answer.status not in _ENDED:
        return f"baseline_{baseline.answer.status}"
    return "tools_stripped" if stripped and baseline.answer.tool_calls else None
