"""Replays mixtures of two configs for the search, and measures each against its recording."""

import math
from collections.abc import Mapping, Sequence

from ldai.compare.alignment import trajectory_distance
from ldai.compare.api import harms
from ldai.compare.reading import input_of, messages_key
from ldai.compare.result import RELATIVE_AXES
from ldai.core.redaction import default_redactor
from ldai.core.run import Run
from ldai.experiments import search
from ldai.experiments.changes import Difference
from ldai.experiments.configs import Config
from ldai.experiments.replayer import Replayer
from ldai.experiments.rerun import Order
from ldai.experiments.search import BATCH, Sample
from ldai.experiments.setup import Setup
from ldai.experiments.watching import CUT_OFF, RULES, cut_off, rule_harm, shared_turns


class StoppedError(Exception):
    """The budget ran out, or the user stopped the search."""


class Sampler:
    """Goes through `runs` in order, and round again where there are few."""

    def __init__(self, setup: Setup, replayer: Replayer, runs: Sequence[Run]) -> None:
        self._setup, self._replayer = setup, replayer
        distinct: dict[str, Run] = {}
        for run in runs:
            distinct.setdefault(
                (run.fingerprints and run.fingerprints.input) or messages_key(input_of(run)) or run.id, run
            )
        self._runs = list(distinct.values())
        self._references: dict[int, Run] = {}
        self.batches = 0

    @property
    def inputs(self) -> int:
        return len(self._runs)

    @property
    def repeats(self) -> bool:
        return self.inputs < BATCH

    def of(self, difference: Difference) -> search.Sampler:
        return lambda mixtures, start, count: self._sample(list(map(difference.mix, mixtures)), start, count)

    def _sample(self, configs: Sequence[Config], start: int, count: int) -> list[Sample]:
        draws = range(start, start + count)
        # Each mixture goes first in turn, so that none gains from a back end that has just seen the input.
        slots = [(draw, (draw + turn) % len(configs)) for draw in draws for turn in range(len(configs))]
        orders = [Order(self._runs[d % self.inputs], configs[m], f"{self.batches}/{d}/{m}") for d, m in slots]
        made = self._replayer.run(orders, is_whole=False)
        pairs = [(self._reference(draw % self.inputs), run) for (draw, _), run in zip(slots, made, strict=True) if run]
        if len(pairs) < len(slots):
            raise StoppedError
        self.batches += 1
        measured = dict(
            zip(slots, map(self._harms, pairs, harms(pairs, **self._setup.comparing), strict=True), strict=True)
        )
        return [Sample(draw % self.inputs, [measured[draw, m] for m in range(len(configs))]) for draw in draws]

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
            scaled[CUT_OFF] = cut_off(recorded, replayed)
            if self._setup.policy:
                scaled[RULES] = rule_harm(recorded, replayed, self._setup.policy)
        return scaled


def _tool_names(run: Run) -> list[str]:
    return [call.name for step in run.model_steps if step.response for call in step.response.tool_calls]
