"""Puts a made-up value in the place of each redaction mark.

A mark keeps only a value's kind, so marks are told apart by their place. What users and prompts say brings new values.
What the model and its tools say is taken to repeat those, in the same order.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import cast

from ldai.core.messages import SYSTEM_ROLES, Message, ToolCall
from ldai.core.run import REDACTED, Run, ToolStep
from ldai.core.secret_search import MARKER
from ldai.core.values import FrozenDict, FrozenList, canonical, to_json
from ldai.experiments.made_up_values import made_up

_MAX_GUESSES = 16


class StandIns:
    """The values of one recorded run. A user's message gets the same ones at every turn, and under every config."""

    def __init__(self, recorded: Run) -> None:
        self._of_users = Counter[str]()
        self._given = Counter[str]()
        for step in recorded.model_steps:
            messages = step.request.messages
            self._of_users |= _kinds([message for message in messages if message.role == "user"])
            self._given |= _kinds([message for message in messages if message.role in ("user", *SYSTEM_ROLES)])

    def messages(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        # Prompts differ between configs, so their values are numbered after the users'.
        of_users, of_prompts = Counter[str](), self._of_users.copy()
        asked, shifts, filled = Counter[str](), dict[str, int](), []
        for message in messages:
            if message.role == "user" or message.role in SYSTEM_ROLES:
                filled.append(with_stand_ins(message, of_users if message.role == "user" else of_prompts))
                continue
            shifts |= {call.id: _times_before(call, asked) for call in message.tool_calls}
            calls = tuple(self._repeated(call, shifts[call.id]) for call in message.tool_calls)
            said = self._repeated(message._replace(tool_calls=()), shifts.get(message.tool_call_id, 0))
            filled.append(said._replace(tool_calls=calls))
        return tuple(filled)

    def results(self, steps: Sequence[ToolStep]) -> tuple[ToolStep, ...]:
        """The steps, and then each again with the input's other values, since it may have been about any of them."""
        asked = Counter[str]()
        filled = [self._answered(step, _times_before(step.call, asked)) for step in steps]
        known = {_key(step.call) for step in filled}
        for step in steps:
            values = max((self._given[kind] for kind in _kinds(step.call)), default=0)
            for shift in range(min(values, _MAX_GUESSES)):
                if (key := _key((guess := self._answered(step, shift)).call)) not in known:
                    known.add(key)
                    filled.append(guess)
        return tuple(filled)

    def _answered(self, step: ToolStep, shift: int) -> ToolStep:
        return step._replace(call=self._repeated(step.call, shift), result=self._repeated(step.result, shift))

    def _repeated[T](self, value: T, shift: int) -> T:
        """It takes the input's values from number `shift` round, and new ones once those are used up."""
        used = Counter[str]()

        def stand_in(mark: re.Match[str]) -> str:
            number, given = _take(kind := _kind(mark[0]), used), self._given[kind]
            return made_up(kind, (number + shift) % given if number < given else number)

        return _replaced(value, stand_in)


def with_stand_ins[T](value: T, used: Counter[str] | None = None) -> T:
    """Text, JSON or messages with a new value for each mark. `used` counts the values of each kind so far."""
    counts = Counter[str]() if used is None else used
    return _replaced(value, lambda mark: made_up(kind := _kind(mark[0]), _take(kind, counts)))


def _replaced[T](value: T, stand_in: Callable[[re.Match[str]], str]) -> T:
    """The very same object if it has no marks."""
    if isinstance(value, str):
        return cast(T, MARKER.sub(stand_in, value)) if REDACTED in value else value
    if not isinstance(value, dict | list | tuple):
        return value
    items = list(value.items() if isinstance(value, dict) else value)
    filled = [_replaced(item, stand_in) for item in items]
    if all(new is old for new, old in zip(filled, items, strict=True)):
        return value
    if isinstance(value, dict):
        return cast(T, FrozenDict(filled))
    return cast(T, tuple.__new__(type(value), filled) if isinstance(value, tuple) else FrozenList(filled))


def _kind(mark: str) -> str:
    return mark[len(REDACTED) : -1]


def _kinds(value: object) -> Counter[str]:
    return Counter(map(_kind, MARKER.findall(to_json(value))))


def _take(key: str, counts: Counter[str]) -> int:
    counts[key] += 1
    return counts[key] - 1


def _key(call: ToolCall) -> str:
    return canonical([call.name, call.arguments])


def _times_before(call: ToolCall, asked: Counter[str]) -> int:
    """Calls that look alike once redacted are taken to be about one value after another."""
    return _take(key, asked) if REDACTED in (key := _key(call)) else 0
