"""Says whether a change of config is safe and, if it is not, which part of it does the harm."""

import dataclasses
import importlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from ldai.compare.api import compare, diff, report
from ldai.core.errors import InputError
from ldai.core.redaction import default_redactor
from ldai.core.run import Run
from ldai.core.stripping import strip
from ldai.core.values import canonical
from ldai.experiments.attribution import attribute, watched_axes
from ldai.experiments.backends import choose_backend
from ldai.experiments.changed_files import relocate
from ldai.experiments.changes import Difference
from ldai.experiments.config_files import ConfigSource, read_config
from ldai.experiments.configs import SYSTEM_ROLES, Config, Turn, config_of, section_of, settings_of
from ldai.experiments.diagnosis import Diagnosis
from ldai.experiments.impact import Impact, failing_axes, impact_of
from ldai.experiments.options import FilePath, Options
from ldai.experiments.replay import replay_pairs
from ldai.experiments.replayer import NoAnswerError, Replayer, prices_of
from ldai.experiments.rerun import Order
from ldai.experiments.traffic import Traces, open_store, read_traces, replayable, sample_traces, traces_of
from ldai.rules.policy import Policy, read_policy

MAX_TRACES = 200

_NOTHING_TESTED = "Nothing was tested, so each change is only a suspect."
_HOW_TO_TEST = "To find the cause, give a back end: --backend live, --base-url URL or --handler module:function."


class Inquiry(Options, total=False):
    """The options of a diagnosis, beside those of every experiment."""

    policy: FilePath | Policy | None
    axis: str | None
    """Search on this axis alone."""
    judge: str | None
    """As in a comparison."""


def diagnose(
    baseline_config: ConfigSource | None,
    candidate_config: ConfigSource,
    traces: Traces | None = None,
    *,
    task_type: str | None = None,
    candidate_traces: Traces | None = None,
    max_traces: int | None = None,
    baseline_ref: str | None = None,
    changed_files: Iterable[FilePath] = (),
    compare_first: bool = True,
    **options: Unpack[Inquiry],
) -> Diagnosis:
    """Compare the candidate with the baseline and, given a back end, find the cause of a regression.

    No model is called without a back end. With one and no `candidate_traces`, both configs are replayed for the
    verdict. Without a baseline config of its own, it is the candidate's file as of `baseline_ref`.
    """
    flags, policy = options.get("flags"), _policy(options)
    if baseline_config is None and not baseline_ref:
        raise InputError("Give --baseline-config, or --baseline-ref to take the candidate's file from git.")
    from_git = baseline_ref if baseline_config in (None, candidate_config) else None
    baseline, candidate = (
        read_config(baseline_config or candidate_config, flags, from_git),
        read_config(candidate_config, flags),
    )
    recorded = read_traces(traces, task_type or baseline.config_key or None, options.get("store"))
    if not recorded:
        raise InputError("The baseline traces hold no model call.")
    impact = None
    if candidate_traces:
        recorded = sample_traces(recorded, max_traces) if max_traces else recorded
        impact = _compare_recordings(recorded, read_traces(candidate_traces), bool(max_traces), policy, options)
    difference = _difference(baseline, candidate, recorded)
    found = _opening(difference, recorded, impact)
    found = dataclasses.replace(found, changes=relocate(found.changes, changed_files, baseline_ref))
    return _investigate(
        found, difference, recorded, impact, policy, options, "none", (max_traces or MAX_TRACES) * compare_first
    )


def bisect(
    baseline_config: ConfigSource,
    candidate_config: ConfigSource,
    traces: Traces | None = None,
    *,
    task_type: str | None = None,
    candidate_traces: Traces | None = None,
    **options: Unpack[Inquiry],
) -> Diagnosis:
    """Find the changes that cause a regression, with only the replays that the search needs."""
    return diagnose(
        baseline_config,
        candidate_config,
        traces,
        task_type=task_type,
        candidate_traces=candidate_traces,
        compare_first=False,
        **options,
    )


def diagnose_shadow(shadow_id: str, config_key: str | None = None, **options: Unpack[Inquiry]) -> Diagnosis:
    """Find why a live shadow is rejected, on its own stored traffic. By default it calls the built-in providers."""
    store, policy = open_store(options.get("store")), _policy(options)
    comparisons = report(store, config_key, shadow=shadow_id, policy=policy, keep_runs=True, **_measuring(options))
    if len(configs := sorted({found.config for found in comparisons})) != 1:
        cause = (
            f"is in several configs ({', '.join(configs)}). Pick one with --config" if configs else "has no stored runs"
        )
        raise InputError(f'The shadow "{shadow_id}" {cause}. "ldai report" lists the shadows of a store.')
    comparison = next((found for found in comparisons if found.verdict == "reject"), comparisons[0])
    pairs = [(old, new) for pair in comparison.ranked if (old := pair.baseline.run) and (new := pair.candidate.run)]
    if not (
        sides := next(
            ((old.variation, new.variation, new.shadow) for old, new in pairs if old.variation and new.variation), None
        )
    ):
        raise InputError(
            f'No finished run of the shadow "{shadow_id}" holds its variation, so there is nothing to split.'
        )
    # The shadow lost its tools on the way, which is no change of the user's.
    served = strip(sides[0], sides[2].tools if sides[2] else "stripped")
    recorded = sorted((old for old, _ in pairs), key=lambda run: run.id)
    if any(rule.learned and rule.rejects for rule in comparison.violations):
        learned = importlib.import_module("ldai.rules.invariants").learned_policy(store, comparison.config)
        policy = (
            learned._replace(rules=(*learned.rules, *policy.rules), formulas=policy.formulas) if policy else learned
        )
    difference, impact = Difference(config_of(served), config_of(sides[1])), impact_of(comparison, recorded, policy)
    found = _opening(difference, recorded, impact)
    try:
        return _investigate(found, difference, recorded, impact, policy, options, "live", 0)
    except NoAnswerError as error:
        if any(options.get(name) for name in ("handler", "backend", "base_url")):
            raise
        return dataclasses.replace(found, notes=(*found.notes, str(error), _HOW_TO_TEST))


def _policy(options: Inquiry) -> Policy | None:
    given = options.get("policy")
    return read_policy(given) if isinstance(given, str | os.PathLike) else given


def _measuring(options: Inquiry) -> dict[str, Any]:
    """What every comparison of a diagnosis is given."""
    judge, measuring = options.get("judge"), {"prices": prices_of(options), "semantic": "lexical"}
    if not judge:
        return measuring
    backend = choose_backend(options, "live")
    served = {"handlers": backend and backend.handlers, "flags": options.get("flags")}
    return {**measuring, **served, "judge": judge, "judge_max_cost": options.get("max_cost")}


def _compare_recordings(
    recorded: Sequence[Run], candidates: Sequence[Run], is_sample: bool, policy: Policy | None, options: Inquiry
) -> Impact:
    names = {run.tags.get("file") for run in recorded}
    by_name = len(names) > 1 and any(run.tags.get("file") in names for run in candidates)
    if by_name and is_sample:
        candidates = [run for run in candidates if run.tags.get("file") in names]
    old, new = ([default_redactor().run(run) for run in runs] for runs in (recorded, candidates))
    found = diff(old, new, pair_by="file" if by_name else None, policy=policy, keep_runs=True, **_measuring(options))
    return impact_of(found, old, policy, new)


def _difference(baseline: Config, candidate: Config, recorded: Sequence[Run]) -> Difference:
    """What only the candidate sets, the baseline has from its recordings. What only the baseline sets was removed."""
    requests = [step.request for run in recorded[:MAX_TRACES] for step in run.model_steps[:1]]
    if (unset := candidate.sections - baseline.sections) and requests:
        keys = [
            canonical([settings_of(request), request.messages[:1] if "prompt" in unset else None])
            for request in requests
        ]
        usual = requests[keys.index(Counter(keys).most_common(1)[0][0])]
        settings = {
            path: value for path, value in baseline.over(settings_of(usual)).items() if section_of(path) in unset
        }
        system = tuple(Turn(*message[:2]) for message in usual.messages[:1] if message.role in SYSTEM_ROLES)
        prompt = system if "prompt" in unset else baseline.prompt
        baseline = dataclasses.replace(baseline, settings={**settings, **baseline.settings}, prompt=prompt)
    sections = baseline.sections | candidate.sections
    kept = {
        path: baseline.settings[path]
        for path in ("model", "provider")
        if path in baseline.settings and "model" not in candidate.settings
    }
    candidate = dataclasses.replace(candidate, settings={**kept, **candidate.settings}, sections=sections)
    return Difference(dataclasses.replace(baseline, sections=sections), candidate)


def _opening(difference: Difference, recorded: Sequence[Run], impact: Impact | None) -> Diagnosis:
    """The diagnosis before any replay."""
    found = Diagnosis(
        verdict="wait",
        reason="Nothing was tested: there are no runs of the candidate, and no back end to make them.",
        finding=_NOTHING_TESTED if difference else "The two configs do not differ, so there is no change to test.",
        baseline=difference.baseline.label,
        candidate=difference.candidate.label,
        changes=difference.changes,
        total_traces=len(traces_of(recorded)),
    )
    return (
        _with_impact(found, impact)
        if impact
        else found
        if difference
        else dataclasses.replace(found, reason=found.finding)
    )


def _with_impact(found: Diagnosis, impact: Impact) -> Diagnosis:
    comparison = dataclasses.replace(impact.comparison, baseline=found.baseline, candidate=found.candidate)
    counts = {"total_traces": impact.traces, "affected_traces": impact.affected}
    notes = [
        "A replay has no outside score, so the search looks at the other axes. --judge MODEL adds one for quality."
    ]
    return dataclasses.replace(
        found,
        verdict=comparison.verdict,
        reason=comparison.reason,
        comparison=comparison,
        examples=impact.examples,
        notes=(*found.notes, *(notes if "score" in failing_axes(comparison) else ())),
        **counts,  # type: ignore[arg-type]
    )


def _investigate(
    found: Diagnosis,
    difference: Difference,
    recorded: Sequence[Run],
    impact: Impact | None,
    policy: Policy | None,
    options: Inquiry,
    default_backend: str,
    traces_to_compare: int,
) -> Diagnosis:
    """Replay: up to `traces_to_compare` traces for a verdict if there is none yet, and then mixtures."""
    axis, baseline, candidate = options.get("axis"), difference.baseline, difference.candidate
    watched_axes(axis, impact)
    if (backend := choose_backend(options, default_backend)) is None or not difference:
        return dataclasses.replace(found, notes=(*found.notes, _HOW_TO_TEST)) if difference else found
    traffic, measuring = replayable(recorded), _measuring(options)
    runs, notes = traffic.required(), traffic.notes
    experiment = ["bisect", baseline.fingerprint, candidate.fingerprint, runs[0].id]
    with Replayer(backend, options, experiment, origin=baseline) as replayer:
        if traces_to_compare and not impact:
            runs = sample_traces(runs, traces_to_compare)
            pairs, said = replay_pairs(replayer, [Order(run, candidate) for run in runs], baseline, rerun_all=True)
            notes += said
            if pairs:
                comparison = compare(pairs, policy=policy, keep_runs=True, **measuring)
                found = _with_impact(found, impact := impact_of(comparison, runs, policy))
        if (
            traces_to_compare
            and impact
            and not (axis or impact.affected or found.verdict == "reject" or replayer.stopped)
        ):
            found = dataclasses.replace(found, finding="No trace is affected, so there is no cause to find.")
        else:
            found = attribute(found, replayer, difference, runs, impact, watched_axes(axis, impact), policy, measuring)
    notes = [*notes, *replayer.notes, *found.notes]
    return dataclasses.replace(found, spend=replayer.spend, notes=tuple(dict.fromkeys(notes)))
