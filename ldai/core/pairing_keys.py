"""The hashes by which runs are paired, found equal and traced to one context, once their text is redacted."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter, is_

from ldai.core.ids import digest, fingerprint
from ldai.core.messages import SYSTEM_ROLES, Message, Request, Response, ToolCall
from ldai.core.run import Fingerprints, Run, ToolStep
from ldai.core.schema import parse_answer
from ldai.core.values import Json, canonical, from_json, to_json
from ldai.core.variation import Variation

_ASCII_SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f"
_SPACES = _ASCII_SPACES + "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_SETTINGS = attrgetter("model", "parameters", "tools", "output_schema")


def identity(name: str, key: bytes) -> str:
    """A cryptographic hash of a context's key or a conversation's id, which are short enough to guess otherwise."""
    return blake2b(name.encode("utf-8", "surrogatepass"), key=key[:64], digest_size=16).hexdigest()


def fingerprints(run: Run, key: bytes = b"") -> Fingerprints:
    """The fingerprints of a run whose text is not redacted yet."""
    context = identity(run.context.key, key) if run.context else ""
    first: Request | None = None
    response: Response | None = None
    calls: list[ToolCall] = []
    ran: list[ToolCall] = []
    for step in run.steps:
        if isinstance(step, ToolStep):
            ran.append(step.call)
        else:
            first, response = first or step.request, step.response
            calls += response.tool_calls if response else ()
    # An application may run a tool that no model asked for.
    tools = digest(_calls(calls or ran), key) if calls or ran else ""
    given = prompt = ""
    if first and first.messages:
        system: list[str] = []
        others: list[str] = []
        for message in first.messages:
            (system if message.role in SYSTEM_ROLES else others).append(_turn(message))
        given = digest("".join(others), key)
        prompt = digest(_settings(first, run.variation) + given + "".join(system), key)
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
    if variation and all(map(is_, _SETTINGS(request), _SETTINGS(variation), strict=True)):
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
        except ValueError, RecursionError:
            text = _folded(text)
    else:
        text = _folded(text)
    return f"{text}\0{_calls(response.tool_calls)}" if response.tool_calls else text


def _spaced(text: str) -> str:
    """The words with one space between them. Splitting would make a string of each, and is many times slower."""
    for space in _ASCII_SPACES if text.isascii() else _SPACES:
        if space in text:
            text = text.replace(space, " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.strip()


def _folded(value: Json) -> Json:
    if isinstance(value, str):
        return _spaced(value.casefold())
    if isinstance(value, dict):
        return {name: _folded(item) for name, item in value.items()}
    return [_folded(item) for item in value] if isinstance(value, list) else value
