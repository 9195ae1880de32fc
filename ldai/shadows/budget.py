"""A cap on what one process spends on shadows in any hour."""

import threading
from collections import deque
from collections.abc import Mapping
from os import PathLike
from time import monotonic
from typing import Any

from ldai.core.forks import on_fork
from ldai.core.log import Warnings
from ldai.core.messages import Usage
from ldai.core.prices import Prices, read_prices
from ldai.core.run import Run
from ldai.core.task import Task

_HOUR = 3600
_CHARACTERS_A_TOKEN = 4
_USUAL_OUTPUT_TOKENS = 500


class Budget:
    """A shadow holds its likely cost while it runs, so that many at once cannot all pass on the same last cent."""

    def __init__(self, usd_per_hour: float, prices: Mapping[str, Any] | str | PathLike[str] | None) -> None:
        self._cap = usd_per_hour
        self._prices = Prices(prices) if isinstance(prices, Mapping) else read_prices(prices)
        self._warnings = Warnings()
        self._prices.cost("gpt-4o", Usage())  # Loads the table now, and not beside a served request.
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._seconds: deque[tuple[int, float]] = deque()
        self._spent = self._held = 0.0
        self._last_cost: dict[str, float] = {}

    def hold(self, task: Task) -> float | None:
        """The amount now held for the task, or None if it must not run."""
        model, provider = task.variation.model, task.variation.provider
        tokens = sum(len(message.text) for message in task.messages) // _CHARACTERS_A_TOKEN
        guess = self._prices.cost(model, Usage(tokens, _USUAL_OUTPUT_TOKENS), provider)
        if guess is None:
            self._warnings.once('Shadows on "%s" cannot run under a spending cap: give its price in prices=.', model)
            return None
        with self._lock:
            while self._seconds and self._seconds[0][0] + _HOUR < monotonic():
                self._spent -= self._seconds.popleft()[1]
            if self._spent + self._held >= self._cap:
                self._warnings.once("Shadows have reached their cap of $%g an hour.", self._cap)
                return None
            amount = self._last_cost.get(model, guess)
            self._held += amount
            return amount

    def settle(self, held: float, run: Run) -> None:
        """A call whose usage is unknown, such as one that timed out, may have been billed. It costs what was held."""
        cost = self._prices.of_run(run)
        was_refused = not run.steps or (run.status == "failed" and not any(s.response for s in run.model_steps))
        with self._lock:
            self._held = max(0.0, self._held - held)
            if cost is None:
                cost = 0.0 if was_refused else held
            elif run.variation:
                self._last_cost[run.variation.model] = cost
            self._spent += cost
            second = int(monotonic())
            if self._seconds and self._seconds[-1][0] == second:
                cost += self._seconds.pop()[1]
            self._seconds.append((second, cost))
