"""What one experiment works with: a back end, a budget, and the options of its comparisons."""

import importlib
import math
from threading import Event
from typing import TYPE_CHECKING, Any, Self, cast

from ldai.compare import options as comparison
from ldai.core.errors import InputError
from ldai.core.prices import Prices, read_prices
from ldai.core.run import Run
from ldai.experiments.backends import choose_backend
from ldai.experiments.budget import Budget
from ldai.experiments.options import Options

if TYPE_CHECKING:
    from ldai.rules.policy import Policy


class Setup:
    """A context manager. It checks every option at once, so that a mistake is reported before any money is spent."""

    def __init__(self, options: Options, default_backend: str) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise InputError(f'"{min(unknown)}" is not an option (known: {", ".join(Options.__annotations__)}).')
        self.options, self.stop = options, options.get("stop") or Event()
        known = comparison.Options.__annotations__
        self._given: dict[str, Any] = {name: v for name, v in options.items() if name in known and v is not None}
        self.criteria = comparison.read_criteria(cast(comparison.Options, self._given))
        prices = options.get("prices")
        self.prices = prices if isinstance(prices, Prices) else read_prices(prices)
        self.policy: Policy | None = None
        if "policy" in self._given:
            self.policy = importlib.import_module("ldai.compare.breaches").as_policy(self._given["policy"])
        self.budget = Budget(self.prices, options.get("max_cost"))
        self.backend = choose_backend(options, default_backend)
        self._judge_left: float = self._given.get("judge_max_cost", math.inf)
        if self.backend:
            importlib.import_module("ldai.compare.api").harms([], **self.comparing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.backend:
            self.backend.close()

    @property
    def comparing(self) -> comparison.Options:
        """The options of the next comparison. Its judge is served by the back end, and paid from the budget."""
        options = {"semantic": "lexical", **self._given, "prices": self.prices, "policy": self.policy}
        if "judge" in options:
            left = 0.0 if self.stop.is_set() else max(min(self.budget.left, self._judge_left), 0.0)
            options.setdefault("handlers", self.backend and self.backend.handlers)
            options |= {"judge_max_cost": left if left < math.inf else None, "on_judged": self._pay_judge}
        return cast(comparison.Options, options | {"keep_runs": True})

    def _pay_judge(self, run: Run) -> None:
        self._judge_left -= self.budget.pay(run.model_steps)
