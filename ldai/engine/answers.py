"""Checks what a handler returned, and reads a structured answer."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic_core import ValidationError

from ldai.core.errors import InputError, OutputError
from ldai.core.messages import Response, ToolCall, Usage, parse_arguments, read_tool_call
from ldai.core.schema import parse_answer
from ldai.core.validation import InvalidDataError, adapter, problems_of
from ldai.core.values import Json, as_text, freeze, to_json
from ldai.core.variation import Variation
from ldai.core.variation_format import parse_variation
from ldai.providers.wire import as_response


def read_answer(answer: object) -> Response:
    """A handler's whole answer: text, a Response, or a provider SDK's own response."""
    if type(answer) is not Response:
        if isinstance(answer, str):
            return tuple.__new__(Response, (answer, None, (), "", "", "", None))
        return _mended(answer)
    usage = answer.usage
    try:
        if (
            type(answer.text) is str
            and answer.tool_calls is not None
            and answer.model is not None
            and (usage is None or (type(usage) is Usage and type(sum(usage)) is int))
        ):
            return answer
    except TypeError:  # A count is not a number.
        pass
    return _mended(answer)


def _mended(answer: object) -> Response:
    """Provider SDKs give None for what they lack, and handlers pass it on. The store and the tool loop need values."""
    response = answer if isinstance(answer, Response) else as_response(answer)
    if response is None:
        raise TypeError(f"A handler must return or yield text or an ldai.Response, not {type(answer).__name__}.")
    text, usage, calls, stop_reason, model, thinking, native = response
    if not isinstance(text, str | None):
        raise TypeError(f"Response.text must be a string, not {type(text).__name__}.")
    labels = (as_text(label or "") for label in (stop_reason, model, thinking))
    return Response._make((text or "", None if usage is None else _usage(usage), calls or (), *labels, native))


def _usage(usage: Any) -> Usage:
    # A count that is not a plain int, such as None or NumPy's, would cost ldclient a whole batch of events.
    try:
        counts = Usage(**usage) if isinstance(usage, Mapping) else Usage(*usage)
        return Usage(*(int(count or 0) for count in counts))
    except TypeError, ValueError, OverflowError:
        raise TypeError("Response.usage must be an ldai.Usage of whole numbers.") from None


def read_call(given: object) -> ToolCall:
    """A snapshot of a ToolCall, or of a provider SDK's own call, with its arguments parsed."""
    data: Json = given._asdict() if isinstance(given, ToolCall) else freeze(given)
    if not isinstance(data, Mapping):
        raise TypeError(f"A tool call must be an ldai.ToolCall, not {type(given).__name__}.")
    # Anthropic calls the arguments `input`, and OpenAI's Responses API has the call's id in `call_id`.
    return read_tool_call({"arguments": data.get("input"), **data, "id": data.get("call_id") or data.get("id")})


def read_calls(response: Response, step: int) -> Response:
    """The response with each tool call parsed and given an id."""
    calls: list[ToolCall] = []
    text, usage, asked, stop_reason, model, thinking, native = response
    for given in asked:
        call = given if isinstance(given, ToolCall) else read_call(given)
        if not call.id or not isinstance(call.arguments, dict):
            call_id = call.id or f"call_{step}_{len(calls)}"
            call = tuple.__new__(ToolCall, (call.name, parse_arguments(call.arguments), call_id))
        calls.append(call)
    return tuple.__new__(Response, (text, usage, tuple(calls), stop_reason, model, thinking, native))


def read_output(response: Response, variation: Variation, output_type: Any = None) -> Any:
    """The answer as JSON that fits the variation's schema, or as `output_type`. Raises OutputError."""
    try:
        value = parse_answer(response.text)
        if output_type is not None:
            return adapter(output_type).validate_json(to_json(value))
        if not (problem := variation.output_check and variation.output_check.problem(value)):
            return value
    except ValidationError as error:
        problem = str(InvalidDataError(problems_of(error)))
    except ValueError as error:
        problem = f"it is not JSON ({error})"
    raise OutputError(
        f'The answer of "{variation.config_key}" does not fit its schema: {problem}{stop_hint(response)}.',
        response.text,
    )


def stop_hint(response: Response) -> str:
    hints = {"max_tokens": "; it was cut off at max_tokens", "content_filter": "; the model refused (content_filter)"}
    return hints.get(response.stop_reason, "")


@lru_cache(maxsize=512)
def with_output_type(variation: Variation, output_type: Any) -> Variation:
    """The variation, asking for the schema of `output_type` in place of its own."""
    try:
        schema = adapter(output_type).json_schema()
    except RuntimeError as error:  # pydantic's own error, which is slow to import, is one.
        raise InputError(
            f"output_type={output_type!r} has no JSON Schema. Each of its fields needs a type that pydantic knows, and "
            "that is imported at run time and not only under TYPE_CHECKING."
        ) from error
    return parse_variation({**variation.source, "outputFormat": schema}, variation.config_key)
