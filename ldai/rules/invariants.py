"""Learned invariants, and where they are kept: one document of the store for each task type."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from ldai.core.errors import InputError, StoreError
from ldai.core.values import Json, JsonObject
from ldai.rules.policy import API_VERSION, Policy, Severity, parse_policy

if TYPE_CHECKING:
    from ldai.store.database import Store

VERSION = 1
_NAMESPACE = "invariants"

Dimension = Literal["structural", "content", "causal", "judge"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
"""In the order in which they are checked."""


class Invariant(NamedTuple):
    """A rule, and the evidence for it: it `applied` to some of the runs, and `held` in some of those.

    `model` names the model that proposed it. One of the dimension `judge` is a criterion that only a model can check.
    """

    id: str
    dimension: Dimension
    description: str
    kind: str
    params: JsonObject
    severity: Severity
    held: int
    applied: int
    specificity: float
    actionability: float
    cost: float
    model: str = ""
    pinned: bool = False

    @property
    def consistency(self) -> float:
        """The chance that the next run keeps it, by Laplace's rule of succession."""
        return (self.held + 1) / (self.applied + 2)

    @property
    def score(self) -> float:
        return 0.4 * self.consistency + 0.25 * self.specificity + 0.25 * self.actionability - 0.1 * self.cost

    @property
    def rule(self) -> dict[str, Json]:
        """As a policy file spells it."""
        named = {name: getattr(self, name) for name in ("id", "description", "kind", "params", "severity")}
        return {**named, "scope": "session"}


class Learned(NamedTuple):
    """The invariants of a task type, in the order in which they are checked."""

    task: str
    runs: int
    learned_at: float
    invariants: tuple[Invariant, ...]

    @property
    def policy(self) -> dict[str, Json]:
        """A policy file's content. The gate calls no model, so the judge's criteria are left out."""
        rules = [each.rule for each in self.invariants if each.dimension != "judge"]
        return {"apiVersion": API_VERSION, "name": self.task, "rules": rules}


def find_learned(store: Store, task: str) -> Learned | None:
    if (kept := store.documents(_NAMESPACE).get(task)) is None:
        return None
    if kept["version"] > VERSION:
        raise StoreError(f'{store.name}: the invariants of "{task}" are from a newer release. Upgrade ldai.')
    invariants = tuple(Invariant(**fields) for fields in kept["invariants"])
    return Learned(task, kept["runs"], kept["learned_at"], invariants)


def read_learned(store: Store, task: str) -> Learned:
    """Raises InputError where nothing was learned."""
    if store.readable() and (learned := find_learned(store, task)):
        return learned
    others = ", ".join(store.documents(_NAMESPACE))
    found = f" There are some for: {others}." if others else ""
    raise InputError(f'{store.name} has no invariants for "{task}". Run `ldai eval learn` first.{found}')


def learned_policy(store: Store, task: str) -> Policy | None:
    """What was learned, as rules for the gate; None if there are none."""
    learned = find_learned(store, task)
    return policy if learned and (policy := parse_policy(learned.policy)).rules else None


def replace_learned(store: Store, task: str, runs: int, invariants: Iterable[Invariant]) -> Learned:
    """Keep these in place of the earlier ones. A pinned invariant stays as it is, bounds and severity included."""
    earlier = find_learned(store, task)
    pinned = [each for each in earlier.invariants if each.pinned] if earlier else []
    merged = {each.id: each for each in (*invariants, *pinned)}.values()
    ordered = sorted(merged, key=lambda each: (DIMENSIONS.index(each.dimension), -each.score, each.id))
    return _write(store, Learned(task, runs, time.time(), tuple(ordered)))


def set_pinned(store: Store, invariant_id: str, pinned: bool) -> tuple[str, Invariant]:
    """Pin or unpin an invariant of any task type. Gives the task type and the invariant."""
    for task in store.documents(_NAMESPACE) if store.readable() else ():
        learned = read_learned(store, task)
        if found := next((each for each in learned.invariants if each.id == invariant_id), None):
            changed = found._replace(pinned=pinned)
            _write(store, learned._replace(invariants=tuple(changed if i is found else i for i in learned.invariants)))
            return task, changed
    raise InputError(f'{store.name} has no invariant "{invariant_id}". `ldai eval show TASK` lists their ids.')


def _write(store: Store, learned: Learned) -> Learned:
    store.documents(_NAMESPACE)[learned.task] = {
        "version": VERSION,
        "runs": learned.runs,
        "learned_at": learned.learned_at,
        "invariants": [each._asdict() for each in learned.invariants],
    }
    return learned
