"""The hashes by which runs are paired, found equal and traced to one context, once their text is redacted."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter, is_

from ldai.core.ids import digest, fingerprint
from ldai.core.messages import Message, Request, Response, ToolCall
from ldai.core.run import Fingerprints, ModelStep, Run
from ldai.core.schema import parse_answer
from ldai.core.values import Json, canonical, from_json, to_json
from ldai.core.variation import Variation

_SYSTEM_ROLES = ("system", "developer")
_SETTINGS = attrgetter("model", "parameters", "tools", "output_schema")


def identity(name: str, key: bytes) -> str:
    """A cryptographic hash of a context's key or a conversation's id, which are short enough to guess otherwise."""
    return blake2b(name.encode("utf-8", "surrogatepass"), key=key[:64], digest_size=16).hexdigest()


def fingerprints(run: Run, key: bytes = b"") -> Fingerprints:
    """The fingerprints of a run whose text is not redacted yet."""
    context = identity(run.context.key, key) if run.context else ""
    steps = [step for step in run.steps if type(step) is ModelStep]
    # An application may run a tool that no model asked for.
    calls = [call for step in steps if step.response for call in step.response.tool_calls]
    if not calls and len(steps) < len(run.steps):
        calls = [step.call for step in run.tool_steps]
    tools = digest(_calls(calls), key) if calls else ""
    if not steps:
        return Fingerprints(context=context, tools=tools)
    request, response = steps[0].request, steps[-1].response
    given = prompt = ""
    if request.messages:
        turns = [(message.role, _turn(message)) for message in request.messages]
        given = digest("".join([turn for role, turn in turns if role not in _SYSTEM_ROLES]), key)
        system = [turn for role, turn in turns if role in _SYSTEM_ROLES]
        prompt = digest("".join([_settings(request, run.variation), given, *system]), key)
    return Fingerprints(given, prompt, digest(_answer(response), key) if response else "", context, tools)


def _turn(message: Message) -> str:
    content = message.content
    if not isinstance(content, str):
        only_text = all(part.get("type") == "text" for part in content)
        content = message.text if only_text else canonical(content)
    turn = f"{message.role}:{len(content)}:{content}"
    return turn + _calls(message.tool_calls) if message.tool_calls else turn


def _calls(calls: Sequence[ToolCall]) -> str:
    return canonical([(call.name, call.arguments) for call in calls])


def _settings(request: Request, variation: Variation | None) -> str:
    if variation and all(map(is_, _SETTINGS(request), _SETTINGS(variation))):
        return _settings_of(variation)
    return _canonical_settings(to_json(_SETTINGS(request)))


@lru_cache(maxsize=256)
def _settings_of(variation: Variation) -> str:
    return _canonical_settings(to_json(_SETTINGS(variation)))


@lru_cache(maxsize=64)
def _canonical_settings(text: str) -> str:
    return fingerprint(from_json(text))


def _answer(response: Response) -> str:
    text = response.text.strip()
    if text.startswith(("{", "[", "```")):
        try:
            text = canonical(_folded(parse_answer(text)))
        except (ValueError, RecursionError):
            text = _folded(text)
    else:
        text = _folded(text)
    return f"{text}\0{_calls(response.tool_calls)}" if response.tool_calls else text


def _spaced(text: str) -> str:
    """The words with one space between them. Splitting, which makes a string of each, is left for rare spaces."""
    text = text.replace("\n", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.strip() if text.isprintable() else " ".join(text.split())


def _folded(value: Json) -> Json:
    if isinstance(value, str):
        return _spaced(value.casefold())
    if isinstance(value, dict):
        return {name: _folded(item) for name, item in value.items()}
    return [_folded(item) for item in value] if isinstance(value, list) else value
