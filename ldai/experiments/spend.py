"""What an experiment used."""

from typing import Literal, NamedTuple

Stopped = Literal["max_cost", "interrupted"]


class Spend(NamedTuple):
    """`cost` is in USD, or None if a model has no price. `resumed` replays were paid for by an earlier try."""

    model_calls: int = 0
    cost: float | None = 0.0
    resumed: int = 0
    stopped: Stopped | None = None
