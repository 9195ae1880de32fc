"""Counts what replays cost, and says whether another one fits under the limit."""

from ldai.core.errors import InputError
from ldai.core.messages import Usage
from ldai.core.prices import Prices
from ldai.core.run import ModelStep, Run
from ldai.core.values import to_json
from ldai.core.variation import Variation

_CHARACTERS_A_TOKEN = 4


def _usage(step: ModelStep) -> Usage:
    """As reported, or else guessed from the length of the text."""
    response = step.response
    if response and response.usage:
        return response.usage
    sent = sum(len(message.text) for message in step.request.messages) + len(to_json(step.request.tools))
    said = len(response.text) + len(to_json(response.tool_calls)) if response else 0
    return Usage(sent // _CHARACTERS_A_TOKEN + 1, said // _CHARACTERS_A_TOKEN + 1)


class Budget:
    """Each replay under way holds back its own estimate, or the cost of the dearest so far if that is more."""

    def __init__(self, prices: Prices, limit: float | None) -> None:
        if limit is not None and not limit >= 0:
            raise InputError("--max-cost must be 0 or more USD.")
        self._prices, self.limit = prices, limit
        self._spent = 0.0
        self._priced = True
        self._dearest: float | None = None

    @property
    def spent(self) -> float | None:
        return self._spent if self._priced else None

    def estimate(self, recorded: Run, variation: Variation) -> float | None:
        """The recorded tokens at the variation's price."""
        costs = [self._prices.cost(variation.model, _usage(step), variation.provider) for step in recorded.model_steps]
        if None in costs and self.limit is not None:
            raise InputError(
                f'--max-cost needs the price of "{variation.model}", which is unknown. Give it with --pricing.'
            )
        return None if None in costs else sum(filter(None, costs))

    def allows(self, estimates: list[float]) -> bool:
        """Whether replays with these estimates may be under way together. The first runs alone, to show its cost."""
        if self.limit is None:
            return True
        if self._dearest is None and len(estimates) > 1:
            return False
        held = sum(max(estimate, self._dearest or 0.0) for estimate in estimates)
        return self._spent + held <= self.limit * (1 + 1e-9)

    def pay(self, steps: list[ModelStep]) -> None:
        cost = 0.0
        for step in steps:
            if step.response:
                priced = self._prices.of_step(step._replace(response=step.response._replace(usage=_usage(step))))
                self._priced = self._priced and priced is not None
                cost += priced or 0.0
        self._spent += cost
        if cost or any(step.response for step in steps):
            self._dearest = max(self._dearest or 0.0, cost)
