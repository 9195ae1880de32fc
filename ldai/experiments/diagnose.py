"""The ways into a diagnosis: two configs and their recordings, or a live shadow."""

import dataclasses
import importlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Unpack, cast

from ldai.compare.api import report
from ldai.compare.result import Comparison
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.messages import SYSTEM_ROLES
from ldai.core.run import Run
from ldai.core.stripping import strip
from ldai.core.values import canonical
from ldai.experiments.backends import NoAnswerError
from ldai.experiments.changed_files import PromptFiles
from ldai.experiments.changes import Difference
from ldai.experiments.config_files import ConfigSource, in_flags_file, read_config
from ldai.experiments.configs import Config, Turn, config_of, section_of, settings_of
from ldai.experiments.diagnosis import Diagnosis
from ldai.experiments.impact import Impact, compare_recordings, impact_of
from ldai.experiments.options import Options
from ldai.experiments.setup import Setup
from ldai.experiments.suspects import untested
from ldai.experiments.traffic import Traces, open_store, read_traces, sample_traces
from ldai.experiments.variables import with_values_of
from ldai.experiments.watching import watched_axes

MAX_TRACES = 200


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
    **options: Unpack[Options],
) -> Diagnosis:
    """Compare the candidate with the baseline and, given a back end, find the cause of a regression.

    No model is called without a back end. With one and no `candidate_traces`, both configs are replayed for the
    verdict. Without a baseline config of its own, it is the candidate's file as of `baseline_ref`.
    """
    if baseline_config is None and not baseline_ref:
        raise InputError("Give --baseline-config, or --baseline-ref to take the candidate's file from git.")
    from_git = baseline_ref if baseline_config in (None, candidate_config) else None
    baseline = read_config(baseline_config or candidate_config, options.get("flags"), from_git)
    candidate = read_config(candidate_config, options.get("flags"))
    with Setup(options, "none") as setup:
        if not (recorded := read_traces(traces, task_type or baseline.config_key or None, options.get("store"))):
            raise InputError("The baseline traces hold no model call.")
        impact = None
        if candidate_traces:
            recorded = sample_traces(recorded, max_traces) if max_traces else recorded
            impact = compare_recordings(recorded, read_traces(candidate_traces), setup, bool(max_traces))
        sides = _with_same_sections(baseline, candidate, recorded)
        difference = Difference(*sides, PromptFiles(changed_files, baseline_ref).place)
        return _diagnosis(setup, difference, recorded, impact, (max_traces or MAX_TRACES) if compare_first else 0)


def bisect(
    baseline_config: ConfigSource,
    candidate_config: ConfigSource,
    traces: Traces | None = None,
    *,
    task_type: str | None = None,
    candidate_traces: Traces | None = None,
    **options: Unpack[Options],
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


def diagnose_shadow(shadow_id: str, config_key: str | None = None, **options: Unpack[Options]) -> Diagnosis:
    """Find why a live shadow is rejected, on its own stored traffic. By default it calls the built-in providers."""
    with Setup(options, "live") as setup:
        with open_store(options.get("store")) as store:
            comparison = _shadow_comparison(store, shadow_id, config_key, setup)
            if any(rule.learned and rule.rejects for rule in comparison.violations):
                learned = importlib.import_module("ldai.rules.invariants").learned_policy(store, comparison.config)
                own = setup.policy
                setup.policy = own._replace(rules=(*learned.rules, *own.rules)) if own else learned
        pairs = [(old, new) for pair in comparison.ranked if (old := pair.baseline.run) and (new := pair.candidate.run)]
        recorded = sorted((with_values_of(new, old) for old, new in pairs), key=lambda run: run.id)
        difference = _shadow_difference(pairs, shadow_id, options.get("flags"))
        impact = impact_of(comparison, recorded, setup.policy)
        try:
            return _diagnosis(setup, difference, recorded, impact)
        except NoAnswerError as error:
            if any(options.get(name) for name in ("handler", "backend", "base_url")):
                raise
            return untested(setup, difference, recorded, impact, str(error))


def _diagnosis(
    setup: Setup, difference: Difference, recorded: Sequence[Run], impact: Impact | None, traces_to_compare: int = 0
) -> Diagnosis:
    # An --axis that is not measured is refused here, before any call.
    watched_axes(setup, None)
    if setup.backend is None or not difference:
        return untested(setup, difference, recorded, impact)
    # Only replays need the engine and the providers.
    investigate = importlib.import_module("ldai.experiments.investigation").investigate
    return cast(Diagnosis, investigate(setup, difference, recorded, impact, traces_to_compare))


def _shadow_comparison(store: Any, shadow_id: str, config_key: str | None, setup: Setup) -> Comparison:
    """The shadow's newest rejected comparison, or else its newest."""
    comparisons = report(store, config_key, shadow=shadow_id, **setup.comparing)
    if not (configs := sorted({found.config for found in comparisons})):
        raise InputError(f'The shadow "{shadow_id}" has no stored runs. "ldai report" lists the shadows of a store.')
    if len(configs) > 1:
        raise InputError(
            f'"{shadow_id}" is a shadow of several configs ({", ".join(configs)}). Pick one with --config.'
        )
    return next((found for found in comparisons if found.verdict == "reject"), comparisons[0])


def _shadow_difference(pairs: Sequence[tuple[Run, Run]], shadow_id: str, flags: FilePath | None) -> Difference:
    for primary, shadow in pairs:
        if primary.variation and shadow.variation:
            # The shadow lost its tools on the way, which is no change of the user's.
            served = strip(primary.variation, shadow.shadow.tools if shadow.shadow else "stripped")
            return Difference(
                in_flags_file(config_of(served), flags), in_flags_file(config_of(shadow.variation), flags)
            )
    raise InputError(f'No finished run of the shadow "{shadow_id}" holds its variation, so there is nothing to split.')


def _with_same_sections(baseline: Config, candidate: Config, recorded: Sequence[Run]) -> tuple[Config, Config]:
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
    return dataclasses.replace(baseline, sections=sections), candidate
