"""Replays mixtures of two configs for the search, and measures each against its recording."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ldai.compare.alignment import trajectory_distance
from ldai.compare.api import harms
from ldai.compare.reading import input_of, messages_key
from ldai.compare.result import RELATIVE_AXES
from ldai.core.redaction import default_redactor
from ldai.core.run import ModelStep, Run
from ldai.experiments.changes import Difference
from ldai.experiments.replayer import Replayer
from ldai.experiments.rerun import Order
from ldai.experiments.search import BATCH, Mixture, Sample
from ldai.rules.changes import rule_changes
from ldai.rules.policy import Policy

RULES = "rules"
"""The axis of a policy: 1 where a replay breaks a rule that its recording keeps."""


class StoppedError(Exception):
    """The budget ran out, or the user stopped the search."""


class Sampler:
    """Goes through `runs` in order, and round again where there are few.

    A unit is an input. With too few for an interval, it is a replay, and findings hold for these inputs alone.
    """

    def __init__(
        self,
        replayer: Replayer,
        difference: Difference,
        runs: Sequence[Run],
        policy: Policy | None,
        measuring: Mapping[str, Any],
    ) -> None:
        self._replayer, self._difference, self._policy, self._measuring = replayer, difference, policy, measuring
        distinct: dict[str, Run] = {}
        for run in runs:
            distinct.setdefault(
                (run.fingerprints and run.fingerprints.input) or messages_key(input_of(run)) or run.id, run
            )
        self._runs = list(distinct.values())
        self._references: dict[int, Run] = {}
        self._batches = 0

    @property
    def inputs(self) -> int:
        return len(self._runs)

    @property
    def repeats(self) -> bool:
        return self.inputs < BATCH

    def __call__(self, mixtures: Sequence[Mixture], start: int, count: int) -> list[Sample]:
        self._batches += 1
        configs = [self._difference.mix(mixture) for mixture in mixtures]
        draws = range(start, start + count)
        # Each mixture goes first in turn, so that none gains from a back end that has just seen the input.
        slots = [(draw, (draw + turn) % len(configs)) for draw in draws for turn in range(len(configs))]
        orders = [Order(self._runs[d % self.inputs], configs[m], f"{self._batches}/{d}/{m}") for d, m in slots]
        made = self._replayer.run(orders, counted=False)
        pairs = [(self._reference(draw % self.inputs), run) for (draw, _), run in zip(slots, made, strict=True) if run]
        if len(pairs) < len(slots):
            raise StoppedError
        measured = dict(zip(slots, map(self._harms, pairs, harms(pairs, **self._measuring)), strict=True))
        return [
            Sample(draw if self.repeats else draw % self.inputs, [measured[draw, m] for m in range(len(configs))])
            for draw in draws
        ]

    def _reference(self, index: int) -> Run:
        """The recording, redacted as replays are. Its times cancel between mixtures, so any will do but none."""
        if index not in self._references:
            run = default_redactor().run(self._runs[index])
            steps = tuple(step._replace(duration_ms=step.duration_ms or 1.0) for step in run.steps)
            self._references[index] = run._replace(steps=steps)
        return self._references[index]

    def _harms(self, pair: tuple[Run, Run], found: Mapping[str, float]) -> dict[str, float]:
        scaled = {
            axis: math.log1p(max(harm, -0.999)) if axis in RELATIVE_AXES else harm for axis, harm in found.items()
        }
        if "safety" in found:
            recorded, replayed = shared_turns(*pair)
            # The baseline's own replays are a control, which lets the distance be used.
            scaled["trajectory"] = trajectory_distance(_tool_names(recorded), _tool_names(replayed))
            if self._policy:
                changes = rule_changes([recorded], [replayed], self._policy)
                scaled[RULES] = float(
                    any(v.blocking for v in changes.regressions) - any(v.blocking for v in changes.fixes)
                )
        return scaled


def shared_turns(baseline: Run, candidate: Run) -> tuple[Run, Run]:
    """Where the candidate diverged, the baseline only as far as that."""
    places = [index for index, step in enumerate(baseline.steps) if isinstance(step, ModelStep)]
    if candidate.status == "diverged" and (turns := len(candidate.model_steps)) < len(places):
        baseline = baseline._replace(steps=baseline.steps[: places[turns]])
    return baseline, candidate


def _tool_names(run: Run) -> list[str]:
    return [call.name for step in run.model_steps if step.response for call in step.response.tool_calls]
