"""Keeps of each run only what a scan needs: its input, its output, and the settings that it ran under."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ldai.core.ids import fingerprint
from ldai.core.messages import SYSTEM_ROLES, Request
from ldai.core.pairing_keys import fingerprints
from ldai.core.run import Run
from ldai.core.values import to_json

_EXCERPT = 160
_SHIFT = 0.25


class Settings(NamedTuple):
    """What could explain a change. The last four are hashes, which mean something only within one input."""

    reported_model: str
    requested_model: str
    variation: str
    system_prompt: int
    parameters: int
    offered_tools: int
    tool_results: int


class Sighting(NamedTuple):
    at: float
    run_id: str
    input: str
    output: str
    question: str
    answer: str
    settings: Settings


class Coincidence(NamedTuple):
    """A setting that changed with the outputs. `before` and `after` are empty where it has no short name."""

    setting: str
    before: str = ""
    after: str = ""


def sightings_of(runs: Iterable[Run]) -> list[Sighting]:
    """In order of time. Runs that failed, or whose input or output is unknown, are left out."""
    sightings, shared, last, offered = [], _Shared(), None, (0, 0)
    for run in runs:
        hashes = run.fingerprints or fingerprints(run)
        if run.status == "completed" and hashes.input and hashes.output and (response := run.response):
            request = run.model_steps[0].request
            # A variable may reach the model through the system prompt, which the input's fingerprint leaves out.
            given = hashes.input + (fingerprint(run.input.variables) if run.input and run.input.variables else "")
            asked = [message for message in request.messages if message.role == "user"]
            question = asked[-1].text[:_EXCERPT] if asked else ""
            answer = (response.text or ", ".join(f"{call.name}(…)" for call in response.tool_calls))[:_EXCERPT]
            if last is None or request.parameters != last.parameters or request.tools != last.tools:
                last, offered = request, _offered(request)
            kept = (given, hashes.output, question, answer, _settings(run, request, response.model, offered))
            sightings.append(Sighting(run.started_at, run.id, *map(shared.__getitem__, kept)))
    return sorted(sightings, key=lambda sighting: sighting.at)


class _Shared(dict[Any, Any]):
    """Gives one object for equal values, since repeats are what a scan is about."""

    def __missing__(self, value: object) -> object:
        return self.setdefault(value, value)


def _offered(request: Request) -> tuple[int, int]:
    """The hashes of its parameters and of its tools."""
    return hash(to_json(sorted(request.parameters.items()))), hash(to_json(request.tools))


def _settings(run: Run, request: Request, reported: str, offered: tuple[int, int]) -> Settings:
    prompt = hash(tuple([message.text for message in request.messages if message.role in SYSTEM_ROLES]))
    results = hash(tuple([step.result for step in run.tool_steps]))
    return Settings(reported, request.model, run.variation.key if run.variation else "", prompt, *offered, results)


def coincidences(sides: Sequence[tuple[Sequence[Sighting], Sequence[Sighting]]]) -> Iterator[Coincidence]:
    """The settings that differ between the earlier and the later runs of the inputs that changed."""
    for index, name in enumerate(Settings._fields):
        values = [tuple(Counter(run.settings[index] for run in side) for side in both) for both in sides]
        # A setting that differs in every run, such as a prompt with the time in it, did not change at one moment.
        shifts = [shift for old, new in values if (shift := _shift(old, new))]
        if 2 * len(shifts) >= len(values) > 0:
            before, after = Counter(shifts).most_common(1)[0][0]
            yield Coincidence(name, *((str(before), str(after)) if isinstance(before, str) else ()))


def _shift(old: Counter[str | int], new: Counter[str | int]) -> tuple[str | int, str | int] | None:
    """The values that lost and gained the most, if a value that repeats moved by a good share of the runs."""
    sizes = old.total(), new.total()
    gains = {value: new[value] / sizes[1] - old[value] / sizes[0] for value in (*old, *new)}
    lost, gained = min(gains, key=gains.__getitem__), max(gains, key=gains.__getitem__)
    moved = max(-gains[lost] * (old[lost] > 1), gains[gained] * (new[gained] > 1))
    return (lost, gained) if moved > _SHIFT else None
