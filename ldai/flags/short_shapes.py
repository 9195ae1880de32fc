"""The fields of the hand-written forms: a short flags file and a shadows file. Their JSON Schemas come from here."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, PlainValidator, with_config
from typing_extensions import TypedDict

from ldai.core.values import Json
from ldai.core.variation_format import is_number
from ldai.flags.entries import read_end, read_rate

_closed = with_config(ConfigDict(extra="forbid"))


def _about(text: str) -> Any:
    return Field(description=text)


def _serve(value: Json) -> Json:
    if isinstance(value, str):
        return value
    if not isinstance(value, dict) or not all(is_number(share) and 0 <= share <= 100 for share in value.values()):
        raise ValueError("must be a variation's name, or percentages such as {large: 90, small: 10}")
    if abs((total := sum(value.values())) - 100) > 0.01:
        raise ValueError(f"the percentages add up to {total:g}, not 100")
    return value


def _edge(value: Json) -> Json:
    edge = {"key": value} if isinstance(value, str) else value
    if isinstance(edge, dict) and isinstance(edge.get("key"), str) and edge.keys() <= {"key", "description"}:
        return edge
    raise ValueError("must be a config's key, or {key: ..., description: ...}")


def _tools(value: Json) -> Json:
    if isinstance(value, dict) and all(isinstance(tool, dict) for tool in value.values()):
        return value
    raise ValueError("must map each tool's name to its description and parameters")


Name = Annotated[str, Field(min_length=1)]
Rate = Annotated[
    float,
    PlainValidator(
        read_rate,
        json_schema_input_type=Annotated[float, Field(ge=0, le=1)] | Annotated[str, Field(pattern=r"^[\d.]+ ?%?$")],
    ),
]
Serve = Annotated[
    Any,
    PlainValidator(_serve, json_schema_input_type=str | dict[str, float]),
    _about("A variation's name, or a rollout in percent such as {large: 90, small: 10}."),
]
By = Annotated[Name, _about("The context kind whose key a rollout splits by. Default: user, or the kind in `when`.")]
Version = Annotated[Literal[1], _about("The version of this file format.")]


@_closed
class Message(TypedDict):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Any, _about("A Mustache template, or a list of content parts.")]


@_closed
class Judge(TypedDict, total=False):
    key: Required[Annotated[Name, _about("The judge's config.")]]
    rate: Annotated[Rate, _about("The share of runs that it scores. Default: 1.")]


@_closed
class Changes(TypedDict, total=False):
    """The fields in which an inline candidate differs from the served variation."""

    provider: Annotated[Name, _about("Such as OpenAI or Anthropic. It picks the handler.")]
    model: Name
    parameters: Annotated[dict[str, Any] | None, _about("Passed to the provider, such as temperature.")]
    custom: Annotated[dict[str, Any] | None, _about("Settings for your own handler.")]
    region: str | None
    instructions: Annotated[str, _about("The system prompt, as a Mustache template.")]
    messages: list[Message]
    tools: Annotated[
        Annotated[Any, PlainValidator(_tools, json_schema_input_type=dict[str, dict[str, Any]])] | None,
        _about("Each tool's description and parameters (a JSON Schema), by name."),
    ]
    outputFormat: Annotated[dict[str, Any] | None, _about("A JSON Schema that the answer must fit.")]


@_closed
class Variation(Changes, total=False):
    """A model and its prompt."""

    provider: Required[Name]  # type: ignore[misc]
    model: Required[Name]  # type: ignore[misc]
    mode: Literal["completion", "agent", "judge"]
    version: Annotated[int, _about("Sent with events. Default: 1.")]
    judges: list[Judge] | None
    evaluationMetricKey: Annotated[Name, _about("On a judge: the name of the event that carries its score.")]


@_closed
class Shadow(TypedDict, total=False):
    """A candidate that runs beside the served variation."""

    variation: Required[Annotated[Name, _about("The candidate's name.")]]
    rate: Required[Annotated[Rate, _about("The share of contexts that get the shadow.")]]
    changes: Changes
    until: Annotated[
        int,
        PlainValidator(read_end, json_schema_input_type=str | int | None),
        _about("An ISO date or time, or epoch milliseconds. Default: no end."),
    ]
    id: Annotated[Name, _about("Names the experiment and fixes its sample. Default: CONFIG-VARIATION.")]
    tools: Annotated[Literal["stripped", "replay"], _about("replay answers tool calls from the primary's results.")]
    primary: Annotated[Name, _about("Run only when this variation is served.")]
    owner: Annotated[str, _about("Sent with the shadow's events as ownerId.")]


@_closed
class LocalShadow(Shadow, total=False):
    """An inline candidate that runs beside whatever the flag serves."""

    changes: Required[Changes]  # type: ignore[misc]
    rule: Annotated[Name, _about('Run only for this rule id, or for "fallthrough". Default: for all.')]


@_closed
class Rule(TypedDict, total=False):
    id: Annotated[Name, _about("Default: rule-1, rule-2 and so on.")]
    when: Required[Annotated[dict[str, Any], Field(min_length=1), _about("Attributes that must all match.")]]
    serve: Required[Serve]
    by: By
    shadows: list[Shadow] | None


@_closed
class Config(TypedDict, total=False):
    serve: Serve
    by: By
    variations: Required[Annotated[dict[str, Variation], Field(min_length=1)]]
    shadows: Annotated[list[Shadow] | None, _about("For contexts that match no target and no rule.")]
    rules: list[Rule] | None
    targets: Annotated[dict[str, list[str]] | None, _about("The user keys that always get each variation.")]
    off: bool


@_closed
class Graph(TypedDict, total=False):
    root: Required[Name]
    edges: dict[str, list[Annotated[Any, PlainValidator(_edge, json_schema_input_type=str | dict[str, str])]]] | None
    off: bool


class ShortFlags(TypedDict, total=False):
    version: Version
    configs: dict[str, Config]
    graphs: dict[str, Graph]


class ShadowsFile(TypedDict, total=False):
    """Shadows that ldai lays over any flag source, by config key."""

    version: Version
    shadows: Required[dict[str, list[LocalShadow] | None] | None]


FIELDS = sorted(
    {name for shape in (Judge, Variation, LocalShadow, Rule, Config, Graph, Message) for name in shape.__annotations__}
)
