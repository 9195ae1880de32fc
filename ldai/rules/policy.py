"""Reads a policy: rules, and formulas that must hold."""

import re
from collections.abc import Callable
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from pydantic_core import SchemaValidator, ValidationError, core_schema as schemas

from ldai.core.documents import read_document
from ldai.core.errors import InputError
from ldai.core.validation import InvalidDataError, Location, problems_of
from ldai.core.values import Json, JsonObject, freeze, to_json
from ldai.rules.conditions import CONDITIONS, Test
from ldai.rules.fields import ANYTHING, NAME, mapping, one_of, one_or_many, optional
from ldai.rules.kinds import KINDS, flows
from ldai.rules.kinds.kind import Findings, Kind
from ldai.rules.ltl import FORMULA, Formula
from ldai.rules.trace import Stretch

API_VERSION = "shadow.dev/v1alpha1"

Severity = Literal["info", "warning", "error", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

# The flat spelling has its own words for these.
_SEVERITY_WORDS: dict[str, Severity] = {
    **{severity: severity for severity in SEVERITIES},
    "low": "info",
    "medium": "warning",
    "high": "error",
}
_RENAMED = {"substring": "text", "ltlFormulas": "ltl_formulas"}
_MESSAGE_PATH = re.compile(r'"request(?:"|\.messages|\.tools)')
_PAYLOAD_PATH = re.compile(r'"(?:request(?!\.params[."])|response(?!\.text"))[."]')

_RULE_FIELDS = {
    "id": optional(NAME),
    "kind": one_of(KINDS),
    "params": optional(schemas.dict_schema()),
    "severity": optional(one_of(_SEVERITY_WORDS), "error"),
    "scope": optional(one_of(("trace", "session")), "trace"),
    "when": CONDITIONS,
    "description": optional(ANYTHING),
}
_RULE = SchemaValidator(mapping(**_RULE_FIELDS))
_POLICY = SchemaValidator(
    mapping(
        apiVersion=optional(one_of((API_VERSION,))),
        rules=optional(schemas.list_schema(schemas.dict_schema())),
        ltl_formulas=optional(one_or_many(FORMULA)),
        **dict.fromkeys(("name", "description", "version", "metadata"), optional(ANYTHING)),
    )
)


class Rule(NamedTuple):
    """A compiled rule. `source` is the mapping that it was read from."""

    id: str
    kind: Kind
    severity: Severity
    scope: Literal["trace", "session"]
    when: Test | None
    check: Callable[[Stretch], Findings]
    source: JsonObject

    @property
    def description(self) -> str:
        return str(self.source.get("description") or "").strip()


class Policy(NamedTuple):
    rules: tuple[Rule, ...] = ()
    formulas: tuple[Formula, ...] = ()

    @property
    def reads_messages(self) -> bool:
        """Whether it may look at a request's messages or tools, which are the slow part of a trace to read."""
        return self._may_read(_MESSAGE_PATH)

    @property
    def skims(self) -> bool:
        """Whether turns and calls hold all that it looks at."""
        return not self._may_read(_PAYLOAD_PATH)

    def _may_read(self, path: re.Pattern[str]) -> bool:
        return any(rule.kind in flows.KINDS or path.search(to_json(rule.source)) for rule in self.rules)


def read_policy(path: str | PathLike[str]) -> Policy:
    """Read a YAML or JSON policy. Each mistake is an InputError with its line."""
    document = read_document(path)
    try:
        return parse_policy(document.data, Path(path).parent)
    except InvalidDataError as error:
        raise document.errors(error.problems) from None


def parse_policy(data: Json, folder: Path = Path()) -> Policy:
    """Compile a list of rules, or a mapping with `rules`. A `schema_path` is looked for in `folder` first."""
    if isinstance(data, list | tuple):
        place: Location = ()
        policy = {"rules": data, "ltl_formulas": None}
    else:
        place = ("rules",)
        policy = _validate(_POLICY, _renamed(data), ()) if isinstance(data, dict) else {}
    if policy.get("rules") is None and policy.get("ltl_formulas") is None:
        raise InvalidDataError([((), 'a policy is a list of rules, or a mapping with "rules".')])
    rules: list[Rule] = []
    problems: list[tuple[Location, str]] = []
    for index, source in enumerate(policy["rules"] or ()):
        try:
            rules.append(parse_rule(source, f"rule-{index}", folder))
        except InvalidDataError as error:
            problems += [((*place, index, *at), cause) for at, cause in error.problems]
    if problems:
        raise InvalidDataError(problems)
    return Policy(tuple(rules), tuple(policy["ltl_formulas"] or ()))


def parse_rule(source: Json, default_id: str = "", folder: Path = Path()) -> Rule:
    """Compile one rule, whose parameters are under `params` or beside `kind`. Raises InvalidDataError."""
    if not isinstance(source, dict):
        raise InvalidDataError([((), 'a rule is a mapping with a "kind".')])
    flat = "params" not in source
    fields = _validate(_RULE, {key: source[key] for key in _RULE_FIELDS if key in source} if flat else source, ())
    kind, place = KINDS[fields["kind"]], () if flat else ("params",)
    params = _renamed(
        {key: source[key] for key in source if key not in _RULE_FIELDS} if flat else fields["params"] or {}
    )
    if kind.name == "must_match_json_schema" and "schema_path" in params:
        params = _with_schema(params, folder, (*place, "schema_path"))
    check = partial(kind.check, **_validate(_validator(kind.name), params, place))
    severity = _SEVERITY_WORDS[fields["severity"]]
    return Rule(fields["id"] or default_id, kind, severity, fields["scope"], fields["when"], check, freeze(source))


def _renamed(fields: JsonObject) -> dict[str, Json]:
    """With other spellings made the usual one. Where both are given, the other stays and is refused."""
    return {name if (usual := _RENAMED.get(name, name)) in fields else usual: value for name, value in fields.items()}


def _with_schema(params: dict[str, Json], folder: Path, place: Location) -> dict[str, Json]:
    path = str(params.pop("schema_path"))
    if "schema" in params:
        raise InvalidDataError([(place, 'give "schema" or "schema_path", not both.')])
    try:
        return {**params, "schema": read_document(folder / path if (folder / path).exists() else path).data}
    except InputError as error:
        raise InvalidDataError([(place, str(error))]) from None


@cache
def _validator(kind: str) -> SchemaValidator:
    return SchemaValidator(KINDS[kind].params)


def _validate(validator: SchemaValidator, data: Json, place: Location) -> Any:
    try:
        return validator.validate_python(data)
    except ValidationError as error:
        raise InvalidDataError([((*place, *at), cause) for at, cause in problems_of(error)]) from None
    except UnicodeEncodeError:
        raise InvalidDataError([(place, "has a key that is not valid Unicode.")]) from None
