"""A model's rates in genai-prices. Each answer is kept on disk, since the table loads slower than most commands run."""

import contextlib
import importlib
import json
import os
import sys
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from ldai.core.ids import digest
from ldai.core.messages import Usage

MILLION = 1_000_000
_DAY = 86_400
# Some prices change with the time of day, always on a quarter of an hour.
_QUARTER = 900
_MAX_CACHE_BYTES = 2**18
_LIBRARY = "genai_prices"
_SNAPSHOTS = f"{_LIBRARY}.data_snapshot"


class Rates(NamedTuple):
    """USD for one token of each kind."""

    input: float
    output: float
    cached: float
    cache_write: float
    reasoning: float
    request: float = 0.0

    def cost(self, usage: Usage, calls: int = 1) -> float:
        given, made, cached, written, reasoning = usage
        return (
            max(given - cached - written, 0) * self.input
            + cached * self.cached
            + written * self.cache_write
            + max(made - reasoning, 0) * self.output
            + reasoning * self.reasoning
            + calls * self.request
        )


class _Tariff(NamedTuple):
    """Rates that hold from an epoch time, from a second of each day, and above a count of input tokens."""

    since: int
    daily_from: int
    above: int
    rates: Rates | None


def listed_rates(model: str, provider: str, at: float, input_tokens: int) -> Rates | None:
    for since, daily_from, above, rates in _tariffs(model, provider, _newer_prices()):
        if at >= since and at % _DAY >= daily_from and input_tokens > above:
            return rates
    return None


def _newer_prices() -> int:
    """Tells apart the tables that an application has given the library. 0 is the library's own."""
    snapshot = getattr(sys.modules.get(_SNAPSHOTS), "_custom_snapshot", None)
    return hash((id(snapshot), snapshot.timestamp)) if snapshot else 0


@lru_cache(maxsize=4096)
def _tariffs(model: str, provider: str, newer_prices: int) -> list[_Tariff]:
    """The first that applies is the one in force."""
    if newer_prices:
        return _look_up(model, provider)
    path, key = os.path.expanduser(os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ldai", "prices")), ""
    with contextlib.suppress(OSError, ValueError, TypeError, IndexError):
        key = digest(repr((model, provider, _stamps())))
        with open(path, encoding="latin-1") as file:
            check, text = file.read().rsplit(f"\n{key} ", 1)[1].partition("\n")[0].split(" ", 1)
        if check == digest(text):
            kept = json.loads(text)
            return [_Tariff(since, start, above, rates and Rates(*rates)) for since, start, above, rates in kept]
    found = _look_up(model, provider)
    with contextlib.suppress(OSError):
        if key and os.path.isabs(path):
            _append(path, f"\n{key} {digest(text := json.dumps(found))} {text}")
    return found


def _stamps() -> list[tuple[int, int]]:
    """What changes when the library or this module is installed anew."""
    origin = getattr(find_spec(_LIBRARY), "origin", "")
    files = map(os.stat, (__file__, os.path.join(os.path.dirname(origin), "data.py")))
    return [(file.st_size, file.st_ctime_ns) for file in files]


def _append(path: str, line: str) -> None:
    # One write keeps the lines of two processes apart, and the newline in front ends a torn one.
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(path, "ab", buffering=0) as file:
        if file.tell() > _MAX_CACHE_BYTES:
            file.truncate(0)
        file.write(line.encode())


def _look_up(model: str, provider: str) -> list[_Tariff]:
    if not (info := _find(model, provider)):
        return []
    conditions = [each.constraint for each in info.prices] if isinstance(info.prices, list) else []
    days = {(each.start_date - date(1970, 1, 1)).days for each in conditions if hasattr(each, "start_date")}
    tariffs = []
    for since in sorted(day * _DAY for day in {0, *days}):
        earlier = None
        for second in range(0, _DAY if conditions else 1, _QUARTER):
            if (price := info.get_prices(datetime.fromtimestamp(since + second, UTC))) is not earlier:
                tariffs += [_Tariff(since, second, *tier) for tier in _tiers(price)]
                earlier = price
    return tariffs[::-1]


def _find(model: str, provider: str) -> Any:
    table = importlib.import_module(_SNAPSHOTS).get_snapshot()
    vendor, _, bare = model.partition("/")
    # A provider's name may be the user's own, or that of the SDK through which another vendor is called.
    for name, provider_id in ((model, provider or None), (model, None), (bare, vendor)):
        try:
            return table.find_provider_model(name, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _tiers(price: Any) -> list[tuple[int, Rates | None]]:
    """The rates that hold above each count of input tokens. The library's own sum is 50 times slower."""
    listed = {name: figure for name, figure in vars(price).items() if figure is not None}
    if listed and not {"input_mtok", "output_mtok"} & listed.keys():
        return [(-1, None)]
    starts = {tier.start for figure in listed.values() for tier in getattr(figure, "tiers", ())}
    return [(above, _rates_above(listed, above)) for above in sorted({-1, *starts})]


def _rates_above(listed: Mapping[str, Any], above: int) -> Rates:
    def rate(name: str, otherwise: float = 0.0, per: int = MILLION) -> float:
        if (figure := listed.get(name)) is None:
            return otherwise
        reached = [tier.price for tier in getattr(figure, "tiers", ()) if tier.start <= above]
        return float(reached[-1] if reached else getattr(figure, "base", figure)) / per

    given, made = rate("input_mtok"), rate("output_mtok")
    cached, written = rate("cache_read_mtok", given), rate("cache_write_mtok", given)
    return Rates(given, made, cached, written, rate("output_reasoning_mtok", made), rate("requests_kcount", per=1000))
