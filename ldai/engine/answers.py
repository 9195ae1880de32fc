"""Checks what a handler returned, and reads a structured answer."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic_core import ValidationError

from ldai.core.errors import OutputError
from ldai.core.messages import Response, ToolCall, Usage, parse_arguments, read_tool_call
from ldai.core.schema import parse_answer
from ldai.core.validation import InvalidDataError, adapter, problems_of
from ldai.core.values import to_json
from ldai.core.variation import Variation
from ldai.core.variation_format import parse_variation
from ldai.providers.wire import as_response


def read_answer(answer: object) -> Response:
    """A handler's whole answer: text, a Response, or a provider SDK's own response."""
    if isinstance(answer, str):
        return tuple.__new__(Response, (answer, None, (), "", "", "", None))
    response = answer if isinstance(answer, Response) else as_response(answer)
    if response is None:
        raise TypeError(f"A handler must return or yield text or an ldai.Response, not {type(answer).__name__}.")
    text, usage = response.text, response.usage
    if type(text) is not str and not isinstance(text, str):
        if text is not None:
            raise TypeError(f"Response.text must be a string, not {type(text).__name__}.")
        response = response._replace(text="")
    if usage is not None and not (type(usage) is Usage and type(usage[0]) is int and type(usage[1]) is int):
        response = response._replace(usage=_usage(usage))
    return response


def _usage(usage: Any) -> Usage:
    # A count that is not a plain int, such as None or NumPy's, would cost ldclient a whole batch of events.
    try:
        counts = Usage(**usage) if isinstance(usage, Mapping) else Usage(*usage)
        return Usage(*(int(count or 0) for count in counts))
    except (TypeError, ValueError, OverflowError):
        raise TypeError("Response.usage must be an ldai.Usage of whole numbers.") from None


def read_calls(response: Response, step: int) -> Response:
    """The response with each tool call parsed and given an id."""
    calls: list[ToolCall] = []
    for given in response.tool_calls:
        call = given if isinstance(given, ToolCall) else read_tool_call(given)
        if not call.id or not isinstance(call.arguments, dict):
            call_id = call.id or f"call_{step}_{len(calls)}"
            call = tuple.__new__(ToolCall, (call.name, parse_arguments(call.arguments), call_id))
        calls.append(call)
    return tuple.__new__(Response, (*response[:2], tuple(calls), *response[3:]))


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
    source = {**variation.source, "outputFormat": adapter(output_type).json_schema()}
    return parse_variation(source, variation.config_key)
