"""The fields of the hand-written forms: a short flags file and a shadows file. Their JSON Schemas come from here."""

from typing import Annotated, Any, Literal, Required, TypedDict

from ldai.core.shapes import about, configured, limited, read_by
from ldai.core.values import Json
from ldai.core.variation_format import is_number
from ldai.flags.entries import read_end, read_rate

_closed = configured({"extra_fields_behavior": "forbid"})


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


Name = Annotated[str, limited(min_length=1)]
Rate = Annotated[
    Annotated[float, limited(ge=0, le=1)] | Annotated[str, limited(pattern=r"^[\d.]+ ?%?$")], read_by(read_rate)
]
Serve = Annotated[
    str | dict[str, float],
    read_by(_serve),
    about("A variation's name, or a rollout in percent such as {large: 90, small: 10}."),
]
By = Annotated[Name, about("The context kind whose key a rollout splits by. Default: user, or the kind in `when`.")]
Version = Annotated[Literal[1], about("The version of this file format.")]


@_closed
class Message(TypedDict):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Any, about("A Mustache template, or a list of content parts.")]


@_closed
class Judge(TypedDict, total=False):
    key: Required[Annotated[Name, about("The judge's config.")]]
    rate: Annotated[Rate, about("The share of runs that it scores. Default: 1.")]


@_closed
class Changes(TypedDict, total=False):
    """The fields in which an inline candidate differs from the served variation."""

    provider: Annotated[Name, about("Such as OpenAI or Anthropic. It picks the handler.")]
    model: Name
    parameters: Annotated[dict[str, Any] | None, about("Passed to the provider, such as temperature.")]
    custom: Annotated[dict[str, Any] | None, about("Settings for your own handler.")]
    region: str | None
    instructions: Annotated[str, about("The system prompt, as a Mustache template.")]
    messages: list[Message]
    tools: Annotated[
        Annotated[dict[str, dict[str, Any]], read_by(_tools)] | None,
        about("Each tool's description and parameters (a JSON Schema), by name."),
    ]
    outputFormat: Annotated[dict[str, Any] | None, about("A JSON Schema that the answer must fit.")]


@_closed
class Variation(Changes, total=False):
    """A model and its prompt."""

    provider: Required[Name]  # type: ignore[misc]
    model: Required[Name]  # type: ignore[misc]
    mode: Literal["completion", "agent", "judge"]
    version: Annotated[int, about("Sent with events. Default: 1.")]
    judges: list[Judge] | None
    evaluationMetricKey: Annotated[Name, about("On a judge: the name of the event that carries its score.")]


@_closed
class Shadow(TypedDict, total=False):
    """A candidate that runs beside the served variation."""

    variation: Required[Annotated[Name, about("The candidate's name.")]]
    rate: Required[Annotated[Rate, about("The share of contexts that get the shadow.")]]
    changes: Changes
    until: Annotated[
        str | int | None,
        read_by(read_end),
        about("An ISO date or time, or epoch milliseconds. Default: no end."),
    ]
    id: Annotated[Name, about("Names the experiment and fixes its sample. Default: CONFIG-VARIATION.")]
    tools: Annotated[Literal["stripped", "replay"], about("replay answers tool calls from the primary's results.")]
    primary: Annotated[Name, about("Run only when this variation is served.")]
    owner: Annotated[str, about("Sent with the shadow's events as ownerId.")]


@_closed
class LocalShadow(Shadow, total=False):
    """An inline candidate that runs beside whatever the flag serves."""

    changes: Required[Changes]  # type: ignore[misc]
    rule: Annotated[Name, about('Run only for this rule id, or for "fallthrough". Default: for all.')]


@_closed
class Rule(TypedDict, total=False):
    id: Annotated[Name, about("Default: rule-1, rule-2 and so on.")]
    when: Required[Annotated[dict[str, Any], limited(min_length=1), about("Attributes that must all match.")]]
    serve: Required[Serve]
    by: By
    shadows: list[Shadow] | None


@_closed
class Config(TypedDict, total=False):
    serve: Serve
    by: By
    variations: Required[Annotated[dict[str, Variation], limited(min_length=1)]]
    shadows: Annotated[list[Shadow] | None, about("For contexts that match no target and no rule.")]
    rules: list[Rule] | None
    targets: Annotated[dict[str, list[str]] | None, about("The user keys that always get each variation.")]
    off: bool


@_closed
class Graph(TypedDict, total=False):
    root: Required[Name]
    edges: dict[str, list[Annotated[str | dict[str, str], read_by(_edge)]]] | None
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
