"""Linear temporal logic over finite traces, with one state for each turn.

The truth of a formula at every turn is one integer, with the last turn in the lowest bit. Each operator is then a few
integer operations, whatever the trace's length.
"""

import importlib
from collections.abc import Sequence
from functools import cache, lru_cache, reduce
from operator import or_
from typing import Any, NamedTuple

from ldai.rules import fields
from ldai.rules.trace import Stretch

MAX_FORMULA_LENGTH = 10_000

_ATOMS = ("tool_call", "stop_reason", "text_contains")
_FAR_SIGHTED = ("always", "eventually", "until", "weak_until")
_GRAMMAR = r"""
?implies: either | either "->" implies -> implies_
?either: both | either "|" both -> or_
?both: until | both "&" until -> and_
?until: unary | unary "U" unary -> until_ | unary "W" unary -> weak_until_
?unary: "!" unary -> not_ | "G" unary -> always_ | "F" unary -> eventually_ | "X" unary -> next_
      | "(" implies ")" | "true" -> true_ | "false" -> false_ | ATOM
ATOM: /(?:(?!->)[^\s!&|()])+/
%ignore /\s+/
"""


class Formula(NamedTuple):
    """`program` holds the operators and atoms in postfix order, each as a name and an atom's value."""

    text: str
    program: tuple[tuple[str, str], ...]


@cache
def _parser() -> Any:
    # Most policies have no formula, so they do not pay for the import.
    return importlib.import_module("lark").Lark(_GRAMMAR, start="implies", parser="lalr", lexer="basic")


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    """Raises ValueError, with the column of the mistake."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise ValueError(f"the formula is longer than the limit of {MAX_FORMULA_LENGTH:,} characters")
    try:
        waiting = [_parser().parse(text)]
    except importlib.import_module("lark").UnexpectedToken as error:
        if error.token.type == "$END":
            raise ValueError("the formula ends too soon: an operand or a closing bracket is missing") from None
        raise ValueError(f'"{error.token}" is out of place at column {error.token.start_pos + 1}') from None
    program = []
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            program.append(_atom(node))
        else:
            program.append((node.data.removesuffix("_"), ""))
            waiting += node.children
    return Formula(text, tuple(reversed(program)))


def _atom(token: Any) -> tuple[str, str]:
    name, _, value = token.partition(":")
    place = f"at column {token.start_pos + 1}"
    if name not in _ATOMS:
        raise ValueError(f"{place}, {fields.unknown(name, (*_ATOMS, 'true', 'false'))}")
    if not value:
        raise ValueError(f'{place}, "{name}" needs a value, as in {name}:VALUE with no space')
    if value[0] in "\"'":
        raise ValueError(f"{place}, write the value without quotes")
    return name, value


class Falsity(NamedTuple):
    """Positions in a stretch's turns: all where a formula is false, and those of them that make it so."""

    positions: list[int]
    breaches: list[int]


def falsity(formula: Formula, stretch: Stretch) -> Falsity | None:
    """None if the formula is true at the first turn. Where there are no turns, a false one gives position 0.

    `G p` is breached wherever p is false, and `p U q` where first neither holds. Any other temporal formula is false
    up to the turn that decides it.
    """
    # Calls with no response at all still make one state, so that `G !tool_call:x` sees them.
    length = len(stretch.turns) or int(bool(stretch.calls))

    def false_at(truth: int) -> list[int]:
        return [position for position, bit in enumerate(f"{truth:0{length or 1}b}") if bit == "0"]

    [truth] = _truths(formula.program, stretch, length)
    if truth >> max(length - 1, 0):
        return None
    positions, outermost = false_at(truth), formula.program[-1][0]
    if outermost in ("always", "until", "weak_until"):
        unmet = false_at(reduce(or_, _truths(formula.program[:-1], stretch, length)))
        return Falsity(positions, unmet if outermost == "always" else unmet[:1] or positions[-1:])
    if not any(name in _FAR_SIGHTED for name, _ in formula.program):
        return Falsity(positions, [0])
    return Falsity(positions, [(length or 1) - truth.bit_length() - 1])


def _truths(program: Sequence[tuple[str, str]], stretch: Stretch, length: int) -> list[int]:
    """What the program leaves on the stack: a formula's truth, or without its last operator those of its operands."""
    # The empty trace has one bit too, and there the temporal operators are constants.
    every = (1 << (length or 1)) - 1
    stack: list[int] = []
    for name, value in program:
        if value:
            truth = _states(name, value, stretch) if length else 0
        elif name == "not":
            truth = stack.pop() ^ every
        elif name == "always":
            truth = _until(every, stack.pop() ^ every, length) ^ every
        elif name == "eventually":
            truth = _until(every, stack.pop(), length)
        elif name == "next":
            truth = stack.pop() << 1 & every
        elif name in ("true", "false"):
            truth = every if name == "true" else 0
        else:
            right, left = stack.pop(), stack.pop()
            if name == "and":
                truth = left & right
            elif name == "or":
                truth = left | right
            elif name == "implies":
                truth = left ^ every | right
            elif name == "until":
                truth = _until(left, right, length)
            else:
                truth = _until(right ^ every, (left | right) ^ every, length) ^ every
        stack.append(truth)
    return stack


def _until(left: int, right: int, length: int) -> int:
    """`right` starts a carry and `left` passes it on, so one addition spreads the truth back through the turns."""
    either = left | right
    return ((either + right) ^ either ^ right) >> 1 if length else 0


def _states(name: str, value: str, stretch: Stretch) -> int:
    turns = stretch.turns
    if name == "tool_call":
        calling = {call.pair_index for call in stretch.calls if call.name == value}
        if not calling or not turns:
            return int(bool(calling))
        if (last := turns[-1].pair_index) + 1 in calling:
            calling.add(last)
        bits = ["1" if turn.pair_index in calling else "0" for turn in turns]
    elif name == "stop_reason":
        bits = ["1" if turn.response.stop_reason == value else "0" for turn in turns]
    else:
        bits = ["1" if value in turn.response.text else "0" for turn in turns]
    return int("".join(bits) or "0", 2)


FORMULA = fields.then(fields.TEXT, parse_formula)
