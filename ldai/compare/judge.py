"""Has a judge rate the pairs: blind, in both orders, cached, and within a budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from ldai.compare.evidence import Evidence
from ldai.compare.judge_choice import OWN, configs, named_judge
from ldai.compare.measuring import Measured
from ldai.compare.options import Options, positive, progress_of
from ldai.compare.rubric import both_orders, read_choice
from ldai.core.errors import OutputError
from ldai.core.ids import digest, new_id
from ldai.core.prices import Prices
from ldai.core.redaction import redact
from ldai.core.run import Run
from ldai.core.task import Task
from ldai.core.values import to_json
from ldai.core.variation import Variation
from ldai.core.wording import counted
from ldai.engine.judging import judge_task, read_score
from ldai.engine.runner import run_tasks
from ldai.store.database import Store
from ldai.store.documents import Documents

_CACHE_NAMESPACE = "judge-cache"
_CACHE_VERSION = 1
_CONCURRENCY, _MAX_COST, _MAX_PAIRS = 8, 5.0, 2_000
_FAILURES_IN_A_ROW = 16
_MOST_BY_POSITION = 0.9


class _Reply(NamedTuple):
    """A choice or a score, or else the reason why there is none."""

    value: float = 0.0
    reasoning: str = ""
    failure: str = ""


@dataclass
class _Round:
    """The judging of one comparison. `asked` holds, for each pair reached, the keys of its replies."""

    judges: Sequence[Variation]
    scores: bool
    asked: list[tuple[Measured, list[str]]] = field(default_factory=list)
    running: dict[str, str] = field(default_factory=dict)
    calls: int = 0
    error: str = ""


class Judging:
    """One budget, shared by every comparison of a report."""

    def __init__(self, options: Options, prices: Prices, store: Store | None) -> None:
        self._options, self._prices, self._cache = options, prices, _cache(options, store)
        self._concurrency = max(int(_limit(options, "judge_concurrency", _CONCURRENCY)), 1)
        self._max_cost = _limit(options, "judge_max_cost", _MAX_COST)
        self._pairs_left = _limit(options, "judge_max_pairs", _MAX_PAIRS)
        self._named = None if options.get("judge") == OWN else named_judge(options)
        self._replies: dict[str, _Reply] = {}
        self._spent, self._unpriced, self._failing = 0.0, False, 0

    def rate(self, evidence: Evidence) -> None:
        """Add the judge axis to the pairs, and count those that it could not reach as missing."""
        pairs = [pair for pair in evidence.pairs if pair.answered and pair.baseline.compared_run.captured]
        if uncaptured := sum(pair.answered for pair in evidence.pairs) - len(pairs):
            evidence.missing["judge_input_not_captured"] += uncaptured
        if not pairs:
            return
        if not (judges := [self._named] if self._named else self._own_judges(pairs[-1])):
            evidence.advice.append("This config has no judges of its own. Name a model instead: --judge MODEL.")
            return
        if not evidence.live:
            # A budget cuts the list short, and a file's order may follow its topics.
            pairs.sort(key=lambda pair: digest(pair.baseline.input))
        current, spent = _Round(judges, self._named is None or self._named.mode == "judge"), self._spent
        progress = progress_of(self._options)
        for run in run_tasks(self._tasks(pairs, current), self._options.get("handlers"), self._concurrency):
            self._take(run, current)
            progress("Judging", len(current.asked), len(pairs))
        self._settle(current, evidence)
        cost = "an unknown cost, since the model has no price" if self._unpriced else f"${self._spent - spent:.4f}"
        rated = counted(sum("judge" in pair.harms for pair in pairs), "pair")
        equal = sum(not keys for _, keys in current.asked)
        unasked = f" {equal:,} had equal answers, which tie without a call." if equal else ""
        evidence.facts.append(f"The judge rated {rated}, with {counted(current.calls, 'new call')} at {cost}.{unasked}")
        if current.error:
            evidence.advice.append(f"A call to the judge failed: {redact(current.error)[:300]}")
        if left := len(pairs) - len(current.asked):
            broken = self._failing >= _FAILURES_IN_A_ROW
            evidence.missing["judge_failed" if broken else "judge_over_budget"] += left
            if not broken:
                evidence.advice.append(
                    f"The judge's budget ran out with {counted(left, 'pair')} left. Run it again to go on from there, "
                    "or raise --judge-max-cost and --judge-max-pairs."
                )

    def _own_judges(self, pair: Measured) -> list[Variation]:
        variation = pair.baseline.compared_run.variation
        keys = [judge.key for judge in variation.judges] if variation else []
        return configs(keys, self._options) if keys else []

    def _tasks(self, pairs: Sequence[Measured], current: _Round) -> Iterator[Task]:
        # Equal answers tie for free, but only up to where the budget ends. Past it they would dilute the rest.
        for pair in pairs:
            tasks = list(_questions(pair, current)) if pair.differs else []
            keys = list(map(_cache_key, tasks))
            if new := {key: task for key, task in zip(keys, tasks, strict=True) if not self._is_known(key)}:
                if self._pairs_left < 1 or self._spent >= self._max_cost or self._failing >= _FAILURES_IN_A_ROW:
                    return
                self._pairs_left -= 1
            current.asked.append((pair, keys))
            for key, task in new.items():
                self._replies[key] = _Reply(failure="judge_failed")
                current.running[task_id := new_id()] = key
                yield task._replace(id=task_id)

    def _is_known(self, key: str) -> bool:
        if key not in self._replies and self._cache is not None and (kept := self._cache.get(key)):
            self._replies[key] = _Reply(kept["value"], kept["reasoning"])
        return key in self._replies

    def _take(self, run: Run, current: _Round) -> None:
        if on_judged := self._options.get("on_judged"):
            on_judged(run)
        key, response = current.running.pop(run.id), run.response
        current.calls += 1
        cost = self._prices.of_run(run)
        self._spent += cost or 0.0
        if response is None or (run.status != "completed" and run.error_type != "OutputError"):
            self._failing += 1
            current.error = run.error or run.status
            return
        self._failing = 0
        self._unpriced |= cost is None
        try:
            value, reasoning = read_score(run)[3:5] if current.scores else read_choice(response)
        except OutputError:
            cut_short = response.stop_reason in ("max_tokens", "content_filter")
            self._replies[key] = _Reply(failure=f"judge_{response.stop_reason if cut_short else 'no_score'}")
            return
        self._replies[key] = reply = _Reply(value, redact(reasoning)[:1_000])
        if self._cache is not None:
            self._cache[key] = {"value": reply.value, "reasoning": reply.reasoning}

    def _settle(self, current: _Round, evidence: Evidence) -> None:
        failed = 0
        for pair, keys in current.asked:
            replies = [self._replies[key] for key in keys]
            if failure := next((reply.failure for reply in replies if reply.failure), None):
                evidence.missing[failure] += 1
                failed += 1
            else:
                pair.harms["judge"] = _harm([reply.value for reply in replies], current.scores)
                pair.judge_reasoning = _reasoning(replies, current.scores)
        if not current.scores:
            self._check_order(current, evidence)
        evidence.unjudged_share = failed / len(current.asked) if failed else 0.0
        if failed and failed == sum(bool(keys) for _, keys in current.asked):
            for pair, _ in current.asked:
                pair.harms.pop("judge", None)

    def _check_order(self, current: _Round, evidence: Evidence) -> None:
        """A judge that always picks one position makes every pair a tie, which would pass any candidate."""
        rated = [[self._replies[key].value for key in keys] for pair, keys in current.asked if "judge" in pair.harms]
        choices = [both for both in rated if both]
        if by_position := sum(first == second != 0 for first, second in choices):
            evidence.facts.append(
                f"The judge chose the same position in both orders in {by_position:,} of "
                f"{counted(len(choices), 'pair')}. Each of those is a tie."
            )
        evidence.judge_follows_order = by_position > max(_MOST_BY_POSITION * len(choices), 10)


def _questions(pair: Measured, current: _Round) -> Iterator[Task]:
    for judge in current.judges:
        if current.scores:
            yield from (judge_task(judge, side.compared_run) for side in (pair.baseline, pair.candidate))
        else:
            yield from (Task("", "judge", judge, messages) for messages in both_orders(judge, pair))


def _cache_key(task: Task) -> str:
    return digest(to_json([_CACHE_VERSION, task.variation.fingerprint, *map(tuple, task.messages)]))


def _harm(values: Sequence[float], scores: bool) -> float:
    """The baseline's score less the candidate's; or who won, where both orders agree."""
    if not values:
        return 0.0
    if scores:
        return fmean(values[0::2]) - fmean(values[1::2])
    baseline_first, baseline_second = values
    return baseline_second if baseline_first == -baseline_second else 0.0


def _reasoning(replies: Sequence[_Reply], scores: bool) -> str:
    if not replies or scores:
        return " ".join(reply.reasoning for reply in replies[1::2])
    return replies[0].reasoning and f"With the baseline as A: {replies[0].reasoning}"


def _cache(options: Options, store: Store | None) -> Documents | None:
    chosen = options.get("judge_cache")
    # A model's name does not say what a caller's own handler will answer, so those stay out of the default store.
    if chosen is False or (chosen is None and store is None and options.get("handlers") is not None):
        return None
    if chosen is not None or store is None:
        store = chosen if isinstance(chosen, Store) else Store(chosen)
    return store.documents(_CACHE_NAMESPACE)


def _limit(options: Options, name: str, default: float) -> float:
    given = options.get(name)
    return default if given is None else 0.0 if given == 0 else positive(name, given)
