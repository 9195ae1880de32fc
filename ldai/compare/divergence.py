"""Finds the first point at which the two sides of a pair part."""

from functools import cache
from itertools import zip_longest

from ldai.compare.alignment import tool_arg_delta
from ldai.compare.measuring import Measured, tool_names
from ldai.compare.reading import Turn
from ldai.compare.result import Divergence
from ldai.compare.texts import same_text
from ldai.core.values import to_json
from ldai.core.wording import listed

_NO_TURN = Turn("", (), "", None, None, None, None)
_FAILURES = {"failed": "failed", "timed_out": "timed out", "empty": "gave an empty answer"}


def first_divergence(pair: Measured) -> Divergence | None:
    """The first different decision; where every decision is the same, the first different wording."""
    sides = (("candidate", pair.candidate), ("baseline", pair.baseline))
    if not pair.answered:
        name, side = sides[pair.candidate.failure is None]
        return Divergence(max(len(side.turns) - 1, 0), "error", f"The {name} {_FAILURES[side.failure or 'failed']}.")
    if not pair.differs and not pair.harms["safety"]:
        return None
    turns = list(zip_longest(pair.baseline.turns, pair.candidate.turns, fillvalue=_NO_TURN))
    for index, (old, new) in enumerate(turns):
        if (old.calls or new.calls) and (found := _in_calls(index, old, new)):
            return found
    if pair.harms["safety"]:
        name, side = sides[pair.harms["safety"] < 0]
        return Divergence(len(side.turns) - 1, "refusal", f"The {name} refuses.")
    if pair.cut_off:
        return Divergence(len(pair.candidate.turns) - 1, "cut_off", "The candidate is cut off by its token limit.")
    index = 0
    if len(turns) > 1:
        index = next((at for at, (old, new) in enumerate(turns) if not same_text(old.text, new.text)), 0)
    if harm := pair.harms.get("conformance"):
        return Divergence(index, "text", f"The {sides[harm < 0][0]}'s answer is not the JSON that is expected.")
    return _reworded(index)


@cache
def _reworded(index: int) -> Divergence:
    return Divergence(index, "text", "The wording differs.")


def _in_calls(index: int, old: Turn, new: Turn) -> Divergence | None:
    for left, right in zip_longest(old.calls, new.calls):
        if left is None or right is None or left.name != right.name:
            ours, theirs = (listed(tool_names(turn), most=4) or "no tool" for turn in (new, old))
            return Divergence(index, "tool", f"The candidate calls {ours} where the baseline calls {theirs}.")
        if left.arguments != right.arguments and (deltas := tool_arg_delta(left.arguments, right.arguments)):
            delta = deltas[0]
            before, after = to_json(delta["old"])[:80], to_json(delta["new"])[:80]
            change = {"added": f"added as {after}", "removed": "left out"}.get(delta["kind"], f"{after}, not {before}")
            return Divergence(index, "arguments", f"In {left.name}, {delta['path']} is {change}.")
    return None
