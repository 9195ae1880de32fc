"""Sorts the store's shadows into comparisons, and gives each of them exactly one fate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ldai.compare.comparer import Comparer
from ldai.compare.evidence import Evidence
from ldai.compare.result import Comparison
from ldai.core.errors import InputError
from ldai.core.run import FATES, Run
from ldai.core.stripping import strip
from ldai.core.wording import listed
from ldai.rules.invariants import learned_policy
from ldai.rules.policy import Policy
from ldai.store.database import Store

_MONTH = 30 * 86_400
_LEAST_TIME_TO_PROJECT = 3_600


class _Key(NamedTuple):
    """What makes one comparison. Editing either variation starts another."""

    config: str
    primary: str
    tools: str
    shadow_id: str
    candidate: str


@dataclass
class _Group:
    evidence: Evidence
    first_at: float
    last_at: float = 0.0


def compare_stored(store: Store, comparer: Comparer, config: str | None, shadow: str | None) -> list[Comparison]:
    groups: dict[_Key, _Group] = {}
    invariants: dict[str, Policy | None] = {}
    keep_runs = comparer.reader.keep_runs
    for primary, candidate in store.shadow_pairs(config):
        if (group := groups.get(key := _key(primary, candidate))) is None:
            group = groups[key] = _Group(_evidence(key, primary, candidate), primary.started_at)
            if key.config not in invariants:
                invariants[key.config] = learned_policy(store, key.config)
        evidence = group.evidence
        if not (evidence.is_control or _is_wanted(evidence, shadow)):
            continue
        evidence.fates[candidate.status] = evidence.fates.get(candidate.status, 0) + 1
        comparer.reader.keep_runs = keep_runs or invariants[key.config] is not None
        evidence.add(comparer.reader.read(primary), comparer.reader.read(candidate))
        group.last_at = primary.started_at
    controls = {
        key[:2]: group.evidence
        for key, group in sorted(groups.items(), key=lambda item: item[1].evidence.compared)
        if group.evidence.is_control and not group.evidence.stripped
    }
    if not any(_is_wanted(group.evidence, shadow) for group in groups.values()):
        _check_names(store, config, shadow, [group.evidence for group in groups.values()])
    comparisons, seen = [], set()
    for key, group in sorted(groups.items(), key=lambda item: -item[1].last_at):
        if _is_wanted(evidence := group.evidence, shadow):
            names = (key.config, key.shadow_id, evidence.baseline, evidence.candidate)
            evidence.superseded = names in seen
            seen.add(names)
            evidence.monthly_requests = _monthly_requests(store, group)
            control = None if evidence.is_control else controls.get(key[:2])
            comparisons.append(comparer.conclude(evidence, control, invariants=invariants[key.config]))
    return comparisons


def _check_names(store: Store, config: str | None, shadow: str | None, found: Sequence[Evidence]) -> None:
    """A mistyped name must not pass for a report with nothing to reject."""
    if config is not None and (configs := store.task_types()) and config not in configs:
        raise InputError(f'{store.name} has no runs of "{config}" (found: {listed(configs)}).')
    if found:
        names = sorted({name for evidence in found for name in (evidence.shadow_id, evidence.candidate) if name})
        raise InputError(f'{store.name} has no shadow or candidate "{shadow}" (found: {listed(names)}).')


def _monthly_requests(store: Store, group: _Group) -> float | None:
    """At the rate at which the primary was served, sampled or not, while the shadow ran."""
    evidence, span = group.evidence, group.last_at - group.first_at
    turns = sum(len(pair.baseline.turns) for pair in evidence.pairs)
    if span < _LEAST_TIME_TO_PROJECT or not turns:
        return None
    served = (f"{evidence.config}/{evidence.baseline}", "served")
    since_first, since_last = (
        sum(spend.calls for spend in store.spend(since, "config", task_type=evidence.config) if spend[:2] == served)
        for since in (group.first_at, group.last_at + 60)
    )
    return (since_first - since_last) * len(evidence.pairs) / turns / span * _MONTH or None


def _is_wanted(evidence: Evidence, shadow: str | None) -> bool:
    return shadow in (None, evidence.shadow_id, evidence.candidate)


def _key(primary: Run, shadow: Run) -> _Key:
    link = shadow.shadow
    return _Key(
        shadow.task_type,
        (link and link.primary_fingerprint) or (primary.variation.fingerprint if primary.variation else ""),
        link.tools if link and primary.variation and primary.variation.tools else "",
        link.shadow_request_id if link else "",
        shadow.variation.fingerprint if shadow.variation else "",
    )


def _evidence(key: _Key, primary: Run, shadow: Run) -> Evidence:
    served, tried = primary.variation, shadow.variation
    tools = shadow.shadow.tools if shadow.shadow else "stripped"
    return Evidence(
        live=True,
        baseline=served.key if served else "primary",
        candidate=tried.key if tried else "shadow",
        config=key.config,
        shadow_id=key.shadow_id,
        is_control=served is not None
        and tried is not None
        and tried.key == served.key
        and tried.fingerprint in (served.fingerprint, strip(served, tools).fingerprint),
        fates=dict.fromkeys(FATES, 0),
    )
