"""What a diagnosis found, as frozen values that every view reads."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ldai.compare.result import Answer, Comparison, Pair, Verdict
from ldai.core.messages import tool_call_data
from ldai.core.values import Json, as_text
from ldai.experiments.changes import Change
from ldai.experiments.search import Effect
from ldai.experiments.spend import Spend

VERSION = 1
MAX_LISTED = 200
_MAX_TEXT = 4_000


class Cause(NamedTuple):
    """A change, and the harm that went away without it on fresh replays. The harm also needs `together_with`."""

    change: Change
    effect: Effect
    together_with: tuple[str, ...] = ()


class Revert(NamedTuple):
    """The fewest changes to undo. The candidate was replayed without them, and `left` is the harm that remained.

    `left` is None where undoing them gives the baseline itself.
    """

    changes: tuple[Change, ...]
    works: bool
    left: Effect | None


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """A verdict and its causes.

    `finding` is a sentence on the search. `tested` says that mixtures were replayed, and `regression` is the harm that
    they reproduced. `affected` names traces. It and `comparison` are None where the candidate's runs were not compared.
    """

    verdict: Verdict
    reason: str
    finding: str
    baseline: str
    candidate: str
    changes: tuple[Change, ...]
    total_traces: int
    affected: tuple[str, ...] | None = None
    comparison: Comparison | None = None
    examples: tuple[Pair, ...] = ()
    tested: bool = False
    regression: Effect | None = None
    causes: tuple[Cause, ...] = ()
    revert: Revert | None = None
    spend: Spend = Spend()  # noqa: RUF009  (a frozen tuple)
    notes: tuple[str, ...] = ()

    @property
    def affected_traces(self) -> int | None:
        return None if self.affected is None else len(self.affected)

    @property
    def suspects(self) -> tuple[Change, ...]:
        """The changes, while none is shown to be the cause and harm is not ruled out."""
        is_clear = self.affected == () and self.total_traces > 0 and self.verdict != "reject"
        return () if self.causes or is_clear else self.changes

    @property
    def share_affected(self) -> float | None:
        return None if self.affected_traces is None else self.affected_traces / max(self.total_traces, 1)

    def fails(self, level: str) -> bool:
        """Whether CI should fail. `probe`, `hold` and `stop` are shadow-diff's levels."""
        if level == "wait":
            return self.verdict != "promote"
        return level != "none" and (self.verdict == "reject" or (level == "probe" and bool(self.affected_traces)))

    def to_json(self) -> dict[str, Json]:
        """Plain JSON, with long texts cut short. From `blast_radius` on, the names are shadow-diff's."""
        violations = self.comparison.violations if self.comparison else ()
        top = [
            {
                "delta_id": change.path,
                "axis": effect.axis,
                "ate": effect.estimate,
                "ci_low": effect.low,
                "ci_high": effect.high,
            }
            for change, effect, _ in sorted(self.causes, key=lambda cause: -cause.effect.estimate)
        ]
        revert = self.revert
        return {
            "version": VERSION,
            **{
                name: getattr(self, name)
                for name in ("verdict", "reason", "finding", "baseline", "candidate", "tested")
            },
            "causes": [
                {**_change(c.change), **_effect(c.effect), "together_with": list(c.together_with)} for c in self.causes
            ],
            "suspects": list(map(_change, self.suspects[:MAX_LISTED])),
            "changes": len(self.changes),
            "regression": self.regression and _effect(self.regression),
            "revert": revert
            and {
                "changes": list(map(_change, revert.changes)),
                "works": revert.works,
                "left": revert.left and _effect(revert.left),
            },
            "total_traces": self.total_traces,
            "affected_traces": self.affected_traces,
            "violations": [rule._asdict() for rule in violations],
            "examples": list(map(_example, self.examples)),
            **self.spend._asdict(),
            "notes": list(self.notes),
            "comparison": self.comparison and self.comparison.to_json(),
            "blast_radius": self.share_affected,
            "affected_trace_ids": list(self.affected or ()),
            "dominant_cause": top[0] if top else None,
            "top_causes": top,
            "new_policy_violations": sum(rule.count for rule in violations),
            "suggested_fix": revert
            and "Undo " + " and ".join(f"{c.id} ({c.place or c.kind})" for c in revert.changes) + ".",
        }


def _bounded(value: Json) -> Json:
    return value if len(text := as_text(value)) <= _MAX_TEXT else text[:_MAX_TEXT] + "…"


def _change(change: Change) -> dict[str, Json]:
    return {name: _bounded(value) for name, value in change._asdict().items()}


def _effect(effect: Effect) -> dict[str, Json]:
    return {name: None if value in (math.inf, -math.inf) else value for name, value in effect._asdict().items()}


def _example(pair: Pair) -> dict[str, Json]:
    def side(answer: Answer) -> dict[str, Json]:
        said = {"text": answer.text, "tool_calls": list(map(tool_call_data, answer.tool_calls)), "error": answer.error}
        return {"status": answer.status, "file": answer.file, **{name: _bounded(part) for name, part in said.items()}}

    sides = {"baseline": side(pair.baseline), "candidate": side(pair.candidate)}
    return {"input": _bounded(pair.input), **sides, "harms": dict(pair.harms)}
