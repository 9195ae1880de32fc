"""Proposes rules on where the inputs of a run's later steps come from."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import partial
from statistics import fmean
from typing import NamedTuple

from ldai.core.values import JsonObject
from ldai.rules.kinds.flows import identifiers_in
from ldai.rules.learning.proposal import Proposal, is_rare, is_usual, usual_range
from ldai.rules.learning.structure import common_tools
from ldai.rules.trace import Stretch
from ldai.rules.words import calls_with_sources, flows_of, jaccard, words_in

_MAX_FLOWS, _MAX_ARGUMENTS = 20, 50
_MIN_RUNS = 8
_ALWAYS = ("always", "")

_proposal = partial(Proposal, "causal")


class _Seen(NamedTuple):
    """The weakest flow from one tool to one target in a run."""

    similarity: float
    returned: Set[str]
    given: Set[str]


def propose_causes(sample: Sequence[Stretch]) -> Iterator[Proposal]:
    if not (tools := set(common_tools(sample))):
        return
    yield from _origins([run for run in sample if run.runs[0].captured])
    seen: dict[tuple[str, str | None], list[_Seen]] = {}
    for run in sample:
        weakest: dict[tuple[str, str | None], _Seen] = {}
        for source, into, _, returned, given in flows_of(run, tools, {*tools, None}):
            similarity = jaccard(given, returned)
            if source != into and ((source, into) not in weakest or similarity < weakest[source, into].similarity):
                weakest[source, into] = _Seen(similarity, frozenset(returned), given)
        for link, flow in weakest.items():
            seen.setdefault(link, []).append(flow)
    proposals = (_flow(*link, flows) for link, flows in sorted(seen.items(), key=lambda item: -len(item[1])))
    yield from list(filter(None, proposals))[:_MAX_FLOWS]


def _origins(sample: Sequence[Stretch]) -> Iterator[Proposal]:
    """Which values the model never makes up: any id, any id once some tool has answered, or certain arguments."""
    used: Counter[tuple[str, str]] = Counter()
    invented: Counter[tuple[str, str]] = Counter()
    for run in sample:
        checked = list(_copies(run))
        used.update({scope for scope, _ in checked})
        invented.update({scope for scope, copied in checked if not copied})
    sound = sorted(scope for scope, runs in used.items() if runs >= _MIN_RUNS and is_rare(invented[scope], runs))
    if _ALWAYS in sound:
        yield _origin("", {}, "Every id in a call comes")
    elif after := max((scope for scope in sound if scope[0] == "after"), key=used.__getitem__, default=None):
        yield _origin(" ".join(after), {"after": after[1]}, f'Once "{after[1]}" has answered, every id in a call comes')
    if arguments := [name for kind, name in sound if kind == "argument"][:_MAX_ARGUMENTS]:
        yield _origin("arguments", {"arguments": arguments}, f"The values of {', '.join(arguments)} come")


def _copies(run: Stretch) -> Iterator[tuple[tuple[str, str], bool]]:
    """Each scope that a call falls in, and whether the call's values in that scope had been given to the model."""
    for call, known, answered in calls_with_sources(run):
        if identifiers := identifiers_in(call):
            copied = identifiers <= known
            yield _ALWAYS, copied
            yield from ((("after", tool), copied) for tool in answered if tool)
        for name, value in call.call.arguments.items() if isinstance(call.call.arguments, dict) else ():
            if name and (words := words_in(value)):
                yield ("argument", name), words <= known


def _origin(subject: str, params: JsonObject, opening: str) -> Proposal:
    described = f"{opening} from the prompt, the user or a tool's result."
    return _proposal("no_invented_ids", subject, params, described, "error", 1.0, 1.0)


def _flow(source: str, into: str | None, flows: Sequence[_Seen]) -> Proposal | None:
    if not is_usual(sum(flow.similarity > 0 for flow in flows), len(flows)):
        return None
    # Words that the input shares with any run's result are a coincidence, not a cause. A tie counts as half.
    margins = [
        own.similarity - jaccard(own.given, flows[index - len(flows) // 2].returned) for index, own in enumerate(flows)
    ]
    if (specificity := fmean(0.5 if not margin else margin > 0 for margin in margins)) < 0.5:
        return None
    least = float(f"{usual_range([flow.similarity for flow in flows])[0] / 3:.2g}")
    described = f'The result of "{source}" flows into ' + (f'the arguments of "{into}".' if into else "the answer.")
    params = {"source": source, **({"into": into} if into else {}), "min_jaccard": least}
    return _proposal("must_flow", f"{source} {into or ''}", params, described, "error", specificity, 0.6)
