"""Counts what replays cost, and says whether another one fits under the limit."""

import math
from collections.abc import Sequence

from ldai.core.errors import InputError
from ldai.core.messages import Request, Usage
from ldai.core.prices import Prices
from ldai.core.run import ModelStep, Run
from ldai.core.values import to_json

_CHARACTERS_A_TOKEN = 4


def _tokens_in(request: Request) -> int:
    tools = len(to_json(request.tools)) if request.tools else 0
    return (sum(len(message.text) for message in request.messages) + tools) // _CHARACTERS_A_TOKEN + 1


def _usage(step: ModelStep) -> Usage:
    """As reported, or else guessed from the length of the text."""
    response = step.response
    if response and response.usage:
        return response.usage
    said = len(response.text) + len(to_json(response.tool_calls)) if response else 0
    return Usage(_tokens_in(step.request), said // _CHARACTERS_A_TOKEN + 1)


class Budget:
    """Each replay under way holds back its own estimate, or the cost of the dearest so far if that is more."""

    def __init__(self, prices: Prices, limit: float | None) -> None:
        if limit is not None and not limit >= 0:
            raise InputError("--max-cost must be 0 or more USD.")
        self._prices, self._limit = prices, limit
        self._spent = 0.0
        self._priced = True
        self._dearest: float | None = None
        self.model_calls = 0

    @property
    def spent(self) -> float | None:
        return self._spent if self._priced else None

    @property
    def left(self) -> float:
        return math.inf if self._limit is None else max(self._limit - self._spent, 0.0)

    def estimate(self, recorded: Run, sent: Request) -> float | None:
        """The recorded tokens, and those that the first request `sent` adds, at the price of its model."""
        steps, total = recorded.model_steps, 0.0
        more = _tokens_in(sent) - _tokens_in(steps[0].request)
        for usage in map(_usage, steps):
            cost = self._prices.cost(sent.model, Usage(max(usage.input + more, 1), usage.output), sent.provider)
            if cost is None and self._limit is not None:
                raise InputError(
                    f'--max-cost needs the price of "{sent.model}", which is unknown. Give it with --prices.'
                )
            if cost is None:
                return None
            total += cost
        return total

    def allows(self, estimates: list[float]) -> bool:
        """Whether replays with these estimates may be under way together. The first runs alone, to show its cost."""
        if self._limit is None:
            return True
        if self._dearest is None and len(estimates) > 1:
            return False
        return sum(max(estimate, self._dearest or 0.0) for estimate in estimates) <= self.left * (1 + 1e-9)

    def pay(self, steps: Sequence[ModelStep]) -> float:
        """Count some calls, and return their cost."""
        cost = 0.0
        for step in steps:
            if step.response:
                priced = self._prices.of_step(step._replace(response=step.response._replace(usage=_usage(step))))
                self._priced = self._priced and priced is not None
                cost += priced or 0.0
        self.model_calls += len(steps)
        self._spent += cost
        return cost

    def pay_replay(self, steps: Sequence[ModelStep]) -> None:
        cost = self.pay(steps)
        if any(step.response for step in steps):
            self._dearest = max(self._dearest or 0.0, cost)
