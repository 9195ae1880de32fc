"""Counts what changed between the sides. Facts need no statistics, so they serve a handful of pairs too."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import fmean, median

from ldai.compare.measuring import Measured, tool_names
from ldai.compare.reading import Reading
from ldai.compare.result import Answer
from ldai.core.values import Json
from ldai.core.wording import counted, listed

_MOST_TOOL_CHANGES, _MOST_VALUE_CHANGES = 12, 4


def facts_of(pairs: Sequence[Measured]) -> list[str]:
    answered = [pair for pair in pairs if pair.answered]
    changes = Counter(change for pair in pairs for change in _changes(pair))
    of_all = f"of {counted(len(pairs), 'pair')}"
    facts = [f"In {count:,} {of_all} {change}." for change, count in changes.most_common()]
    errors = Counter(error for pair in pairs if not pair.answered and (error := pair.candidate.answer.error))
    facts += [
        f"The candidate's most common error, in {counted(n, 'pair')}: {e[:200]}" for e, n in errors.most_common(1)
    ]
    if using := [pair for pair in answered if "trajectory" in pair.harms and pair.path_distance is not None]:
        distances = [pair.path_distance or 0 for pair in using]
        if other := sum(map(bool, distances)):
            facts.append(
                f"In {other:,} of {counted(len(using), 'pair')} with tool calls, the candidate calls other tools or in "
                f"another order. The mean trajectory distance is {fmean(distances):.2f}."
            )
        sides = [(pair.baseline.answer, pair.candidate.answer) for pair in using if pair.differs]
        changed = [(old, new) for old, new in sides if _calls(old) != _calls(new)]
        for find, most in ((_tool_changes, _MOST_TOOL_CHANGES), (_value_changes, _MOST_VALUE_CHANGES)):
            found = Counter(change for old, new in changed for change in find(old, new))
            facts += [f"In {n:,} {of_all} the candidate {change}." for change, n in found.most_common(most)]
    if answered:
        facts.append(f"The outputs differ in {sum(pair.differs for pair in answered):,} of {len(answered):,}.")
    for axis, field, name, unit in (
        ("latency", "latency_ms", "latency", "ms"),
        ("verbosity", "output_tokens", "length", "output tokens"),
    ):
        if timed := [pair for pair in answered if axis in pair.harms]:
            old, new = (median(map(attrgetter(f"{side}.answer.{field}"), timed)) for side in ("baseline", "candidate"))
            facts.append(f"The median {name} goes from {old:,.0f} to {new:,.0f} {unit}.")
    return facts


def unpaired_facts(side: str, readings: Sequence[Reading]) -> Iterator[str]:
    if readings:
        seen = {"refusal": sum(one.refused for one in readings), "error": sum(bool(one.failure) for one in readings)}
        among = listed([counted(count, noun) for noun, count in seen.items() if count])
        yield f"The {side} has {counted(len(readings), 'run')} without a partner{among and f', with {among}'}."


def _changes(pair: Measured) -> Iterator[str]:
    harms = pair.harms
    if harms["errors"] > 0:
        failure = pair.candidate.failure
        did = "gives an empty answer" if failure == "empty" else "times out" if failure == "timed_out" else "fails"
        yield f"only the candidate {did}"
    elif harms["errors"] < 0:
        yield "only the baseline fails, times out or is empty"
    if not pair.answered:
        return
    if harms["safety"]:
        yield f"only the {'candidate' if harms['safety'] > 0 else 'baseline'} refuses"
    if harms.get("conformance"):
        side = "candidate" if harms["conformance"] > 0 else "baseline"
        has_schema = pair.baseline.schema or pair.candidate.schema
        yield f"only the {side} breaks the output schema" if has_schema else f"the {side} gives prose in place of JSON"
    if harms.get("semantic", 0) > 0:
        yield "the candidate's answer has almost no words in common with the baseline's"
    if pair.cut_off:
        yield "only the candidate is cut off by its token limit"
    if pair.diverged:
        yield "the candidate asks for a tool result that the baseline never had, and is compared up to there"


def _calls(answer: Answer) -> list[tuple[str, Json]]:
    return [call[:2] for call in answer.tool_calls]


def _tool_changes(old: Answer, new: Answer) -> list[str]:
    old_names, new_names = dict.fromkeys(tool_names(old)), dict.fromkeys(tool_names(new))
    changes = [f"calls {name} where the baseline does not" for name in new_names if name not in old_names]
    if new.status != "diverged":
        changes += [f"skips {name}" for name in old_names if name not in new_names]
    old_order, new_order = [n for n in old_names if n in new_names], [n for n in new_names if n in old_names]
    swaps = [(first, then) for first, then in zip(new_order, old_order, strict=True) if first != then]
    changes += [f"calls {first} before {then}" for first, then in swaps[:1]]
    old_keys, new_keys = _argument_names(old), _argument_names(new)
    for name in old_order:
        added, dropped = sorted(new_keys[name] - old_keys[name]), sorted(old_keys[name] - new_keys[name])
        if added and dropped:
            changes.append(f"sends {listed(added, 3)} in place of {listed(dropped, 3)}")
        elif added or dropped:
            changes.append(f"{'adds' if added else 'leaves out'} {listed(added or dropped, 3)} in calling {name}")
    return list(dict.fromkeys(changes))


def _value_changes(old: Answer, new: Answer) -> Iterator[str]:
    """Arguments with another value in each side's first call of a tool. Prose differs too often to list."""
    before, after = ({call.name: call.arguments for call in reversed(side.tool_calls)} for side in (old, new))
    for tool, ours in after.items():
        if isinstance(ours, dict) and isinstance(theirs := before.get(tool), dict) and ours != theirs:
            for name, value in ours.items():
                if (was := theirs.get(name, value)) != value and " " not in str(value):
                    is_number = type(value) in (int, float) and type(was) in (int, float)
                    verb = ("raises" if value > was else "lowers") if is_number else "changes"
                    yield f"{verb} {name} in calling {tool}"


def _argument_names(answer: Answer) -> dict[str, set[str]]:
    names: dict[str, set[str]] = {}
    for call in answer.tool_calls:
        names.setdefault(call.name, set()).update(call.arguments if isinstance(call.arguments, Mapping) else ())
    return names
