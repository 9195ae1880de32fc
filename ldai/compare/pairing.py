"""Pairs the runs of two recordings, by content or by a key of the user's, whatever their order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ldai.compare.reading import input_of, messages_key
from ldai.core.errors import InputError
from ldai.core.ids import fingerprint
from ldai.core.run import Run
from ldai.core.values import as_text

PairBy = str | Callable[[Run], object] | None
type Keep[T] = Callable[[Run, str], T]
"""Is given a run, and the `messages_key` of its input where pairing took one."""

_FIELDS = {"id": "id", "conversation": "conversation_id", "trace_id": "trace_id", "task_type": "task_type"}


class _Keys(NamedTuple):
    """The ways in which a run can be known, from the surest to the loosest. An empty one matches nothing.

    `origin` ties a replay or a shadow to its original. `given` is the caller's input, which survives an edit to a
    user message of the prompt. `said` leaves out earlier answers, which differ between two recorded conversations.
    """

    origin: str = ""
    stored: str = ""
    content_in_file: Hashable = ""
    content: str = ""
    given: str = ""
    said: str = ""
    own: Hashable = ""


class Paired[T](NamedTuple):
    pairs: list[tuple[T, T]]
    baseline_only: list[T]
    candidate_only: list[T]


def match[T](baseline: Iterable[Run], candidate: Iterable[Run], pair_by: PairBy, keep: Keep[T]) -> Paired[T]:
    """Pair the runs, holding only what `keep` makes of each. Runs with equal keys pair in order."""
    old_keys, old, old_redacted = _read(baseline, pair_by, keep, is_baseline=True)
    new_keys, new, _ = _read(candidate, pair_by, keep, is_baseline=False)
    partners: dict[int, int] = {}
    lone_old: Sequence[int] = range(len(old))
    lone_new: Sequence[int] = range(len(new))
    for way, name in enumerate(_Keys._fields):
        waiting: defaultdict[Hashable, list[int]] = defaultdict(list)
        wanted = {new_keys[index][way] for index in lone_new}
        for index in reversed(lone_old):
            if (key := old_keys[index][way]) and key in wanted:
                waiting[key].append(index)
        if not waiting:
            continue
        left = []
        for index in lone_new:
            if queue := waiting.get(new_keys[index][way]):
                partners[queue.pop()] = index
            else:
                left.append(index)
        # Once both sides prove to be from one store, its hashes overrule texts that only redaction made alike.
        settled = old_redacted if name == "stored" else ()
        lone_old, lone_new = [index for index in lone_old if index not in partners and index not in settled], left
    return Paired(
        [(old[index], new[partners[index]]) for index in sorted(partners)],
        [kept for index, kept in enumerate(old) if index not in partners],
        [new[index] for index in lone_new],
    )


def _read[T](
    runs: Iterable[Run], pair_by: PairBy, keep: Keep[T], is_baseline: bool
) -> tuple[list[_Keys], list[T], set[int]]:
    keys: list[_Keys] = []
    kept, redacted = [], set()
    if pair_by in (None, "content", "input"):
        keyed: Iterable[tuple[_Keys, Run]] = ((_content_keys(run, is_baseline), run) for run in runs)
    elif pair_by == "position":
        keyed = ((_Keys(own=number), run) for number, run in enumerate(runs, 1))
    else:
        keyed = _conversations(runs, pair_by or "")
    for found, run in keyed:
        if run.redacted and found.stored:
            redacted.add(len(keys))
        keys.append(found)
        kept.append(keep(run, found.content))
    return keys, kept, redacted


def _content_keys(run: Run, is_baseline: bool) -> _Keys:
    messages = input_of(run)
    content = messages_key(messages)
    said = [message for message in messages if message.role == "user"]
    return _Keys(
        run.id if is_baseline else run.parent_id or "",
        run.fingerprints.input if run.fingerprints else "",
        content and (run.tags.get("file"), content),
        content,
        fingerprint(run.input) if run.input and any(run.input) else "",
        content if len(said) == len(messages) else messages_key(said),
    )


def _conversations(runs: Iterable[Run], pair_by: str | Callable[[Run], object]) -> Iterator[tuple[_Keys, Run]]:
    """Each run under the user's key. Runs that follow one another in one conversation, under one key, become one."""
    tags: set[str] = set()
    any_key, key, chain = False, None, list[Run]()
    for run in runs:
        own = key_of(run, pair_by)
        if not (any_key := any_key or own is not None) and len(tags) < 50:
            tags.update(run.tags)
        if chain and not (own is not None and own == key and _continues(run, chain[-1])):
            yield _joined(key, chain)
            chain = []
        key = own
        chain.append(run)
    if chain:
        if not any_key:
            known = ", ".join([*sorted(tags), "position", *_FIELDS])
            raise InputError(f'No run has a "{getattr(pair_by, "__name__", pair_by)}" to pair by (found: {known}).')
        yield _joined(key, chain)


def key_of(run: Run, pair_by: str | Callable[[Run], object]) -> str | None:
    value = pair_by(run) if callable(pair_by) else _look_up(run, pair_by)
    return None if value is None else as_text(value)


def _look_up(run: Run, name: str) -> object:
    name = name.removeprefix("tags.").removeprefix("tag:")
    if name in run.tags:
        return run.tags[name]
    if name in _FIELDS:
        return getattr(run, _FIELDS[name])
    return run.input.variables.get(name) if run.input else None


def _continues(run: Run, previous: Run) -> bool:
    before, now = input_of(previous), input_of(run)
    return 0 < len(before) < len(now) and messages_key(now[: len(before)]) == messages_key(before)


def _joined(key: str | None, chain: Sequence[Run]) -> tuple[_Keys, Run]:
    run, last = chain[0], chain[-1]
    if len(chain) > 1:
        steps = tuple(step for link in chain for step in link.steps)
        run = run._replace(steps=steps, status=last.status, error=last.error, error_type=last.error_type)
    return _Keys() if key is None else _Keys(content_in_file=(key, messages_key(input_of(run))), own=(key,)), run
