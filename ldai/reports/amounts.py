"""Money and time, as every view writes them."""

import math


def money(usd: float) -> str:
    """Dollars, with at least two digits that are not zero: one request often costs less than a cent."""
    size = abs(usd)
    places = 0 if size >= 100 or not size else max(2, 1 - math.floor(math.log10(size)))
    return f"{'-' if usd < 0 else ''}${size:,.{places}f}"


def duration(ms: float) -> str:
    return f"{ms / 1000:,.2f} s" if ms >= 1000 else f"{ms:.{0 if ms >= 10 else 1}f} ms"
