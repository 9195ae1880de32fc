"""What a model call costs, in USD. Unknown is None, never zero."""

import math
import time
from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from ldai.core.documents import Document, read_document
from ldai.core.errors import InputError
from ldai.core.messages import Usage
from ldai.core.price_table import MILLION, Rates, listed_rates

if TYPE_CHECKING:
    from ldai.core.run import ModelStep, Run

_MAX_PER_TOKEN = 0.01
# shadow-diff writes 0 for a rate that a model does not have. Its last two fields have no counterpart in Usage.
_FIELDS = {"input", "output", "cached_input", "cache_write", "reasoning"}
_PEER_FIELDS = {"cached_write_5m", "cached_write_1h", "batch_discount"}


class Prices:
    """The prices of genai-prices, and a user's own, which win.

    `custom` maps a model to USD per token, as `[input, output]` or a mapping of input, output and cached_input.
    With `"_per": 1000000` among its keys, the figures are per million tokens. With `built_in=False` only those
    and the costs that steps already hold are used, which saves loading the table.
    """

    def __init__(self, custom: Mapping[str, Any] | Document | None = None, *, built_in: bool = True) -> None:
        self._own = _read_table(custom if isinstance(custom, Document) else Document("prices", "", custom or {}))
        self._built_in = built_in

    def own(self, *models: str) -> Rates | None:
        """The user's rates for the first of these names that has any."""
        return next(filter(None, (self._own.get(model.lower()) for model in models)), None) if self._own else None

    def cost(self, model: str, usage: Usage | None, provider: str = "", at: float | None = None) -> float | None:
        """The cost of one call, made now or at the epoch time `at`."""
        if usage is None:
            return None
        if not (rates := self.own(model)) and self._built_in:
            rates = listed_rates(model, provider, time.time() if at is None else max(at, 0), usage.input)
        return rates.cost(usage) if rates else None

    def of_step(self, step: ModelStep) -> float | None:
        """By the user's own prices, or as the step was priced when stored, or else by the table."""
        request, response = step.request, step.response
        if response is None or response.usage is None:
            return step.cost
        if rates := self.own(response.model, request.model):
            return rates.cost(response.usage)
        cost = step.cost
        if cost is None and response.model:
            cost = self.cost(response.model, response.usage, request.provider, step.started_at)
        return self.cost(request.model, response.usage, request.provider, step.started_at) if cost is None else cost

    def of_run(self, run: Run) -> float | None:
        """The sum over its model calls, or None if any is unknown. A call that failed with no usage adds nothing."""
        billed = [step for step in run.model_steps if not step.error or (step.response and step.response.usage)]
        costs = [cost for step in billed if (cost := self.of_step(step)) is not None]
        return sum(costs) if costs and len(costs) == len(billed) else None


def read_prices(path: str | PathLike[str] | None, *, built_in: bool = True) -> Prices:
    """The prices of a JSON or YAML file, over the built-in ones."""
    return Prices(read_document(path) if path else None, built_in=built_in)


def _read_table(document: Document) -> dict[str, Rates]:
    table = document.data
    if not isinstance(table, Mapping):
        raise document.error((), 'prices are a mapping of model names, such as {"my-model": [0.000001, 0.000004]}')
    if (per := _number(table.get("_per", 1))) not in (1, 1000, MILLION):
        raise document.error(("_per",), "must be 1, 1000 or 1000000: the number of tokens that each price is for")
    rates = {}
    for model, entry in table.items():
        if not str(model).startswith("_"):
            try:
                rates[str(model).strip().lower()] = _read_rates(entry, per)
            except InputError as error:
                raise document.error((str(model),), str(error)) from None
    return rates


def _read_rates(entry: Any, per: float) -> Rates:
    if isinstance(entry, list | tuple) and len(entry) == 2:
        entry = {"input": entry[0], "output": entry[1]}
    if not isinstance(entry, Mapping) or not {"input", "output"} <= entry.keys():
        raise InputError('must be [input, output], or a mapping with "input" and "output"')
    found = {}
    for name, figure in entry.items():
        if name in _FIELDS | _PEER_FIELDS:
            found[name] = _read_figure(name, figure, per)
        elif not str(name).startswith("_"):
            raise InputError(f'"{name}" is not a known field (known: {", ".join(sorted(_FIELDS))})')
    given, made = found["input"], found["output"]
    written = found.get("cache_write") or found.get("cached_write_5m") or given
    return Rates(given, made, found.get("cached_input") or given, written, found.get("reasoning") or made)


def _number(figure: Any) -> float:
    try:
        return float(str(figure))
    except ValueError:
        return math.nan


def _read_figure(name: str, figure: Any, per: float) -> float:
    if not 0 <= (price := _number(figure) / per) < math.inf:
        raise InputError(f'"{name}" must be a number of USD, 0 or more, such as 0.000002')
    if price > _MAX_PER_TOKEN and name != "batch_discount":
        raise InputError(f'"{name}" comes to ${price:g} a token. For prices per million tokens, add "_per": 1000000')
    return price
