"""Says what one context gets from a config, and why: the rule, the variation, and each shadow with its bucket."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import ldclient
from ldclient.evaluation import EvaluationDetail

from ldai.core.context import Privacy
from ldai.core.documents import parse_document, read_document, read_text
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.shadow import Shadow, Skipped, bucket, parse_shadows, slot_of
from ldai.core.values import Json, JsonObject, to_json
from ldai.core.variation_format import is_enabled, parse_variation
from ldai.flags.context import read_context
from ldai.flags.entries import typed_value, written_end
from ldai.flags.file import FileDataSource
from ldai.flags.local_shadows import snapshot_of
from ldai.flags.mistakes import mapping
from ldai.flags.reading import flag_named


class ShadowChoice(NamedTuple):
    """`status` is sampled, not_sampled, expired, or the reason for which the entry is skipped."""

    id: str
    sampled: bool
    status: str
    why: str
    source: str
    variation: str | None = None
    rate: float | None = None
    bucket: float | None = None
    until: str | None = None
    tools: str | None = None


class Explanation(NamedTuple):
    """`reason` is ldclient's. `rule` is where shadows are looked up. `problem` says why nothing is served."""

    config: str
    context: str
    reason: JsonObject
    rule: str | None
    why: str
    variation: str | None = None
    provider: str | None = None
    model: str | None = None
    problem: str | None = None
    shadows: tuple[ShadowChoice, ...] = ()


def typed_context(words: Iterable[str]) -> dict[str, Json]:
    """A context from words that are each JSON, @FILE, name=value or a user's key."""
    context: dict[str, Json] = {"kind": "user"}
    for word in words:
        name, equals, value = word.partition("=")
        if word.startswith(("{", "@")):
            text, source = (read_text(word[1:]), word[1:]) if word[0] == "@" else (word, "--context")
            if not isinstance(given := parse_document(text, source).data, dict):
                raise InputError(f'{source}: a context is an object such as {{"kind": "user", "key": "u1"}}.')
            context |= given
        elif equals:
            context[name] = value if name == "key" else typed_value(value)
        else:
            context["key"] = word
    return context


def explain(path: FilePath, key: str, given: JsonObject, shadows: FilePath | None = None) -> Explanation:
    context = read_context(given, Privacy())
    if not context.key:
        raise InputError(f"The context is invalid: {context.native.error}. Give it a key, as in --context key=u1.")
    source = FileDataSource(path)
    flag = flag_named({"flags": source.flags()}, key, path)
    local = snapshot_of(read_document(shadows)) if shadows else None
    settings = ldclient.Config("local", update_processor_class=source, send_events=False)
    with ldclient.LDClient(settings) as client:
        detail = client.variation_detail(key, context.native, None)
    slot = slot_of(detail.reason)
    found = Explanation(key, context.key, detail.reason, slot, _why(detail, flag))
    if not is_enabled(detail.value):
        is_off = detail.reason["kind"] != "ERROR" and isinstance(detail.value, dict | None)
        return found._replace(problem="the config is disabled" if is_off else "the flag's value is not a variation")
    try:
        served = parse_variation(detail.value, key)
    except InputError as error:
        return found._replace(problem=f"the variation is malformed: {error}")
    sources = [(path, detail.value.get("shadowConfiguration"))]
    sources += [(shadows, local.configuration(key, slot, served))] if shadows and local else []
    choices = tuple(
        _choice(entry, context.key, str(file))
        for file, configuration in sources
        for entry in (parse_shadows(configuration, slot, served) if slot else ())
    )
    return found._replace(variation=served.key, provider=served.provider, model=served.model, shadows=choices)


def _choice(entry: Shadow | Skipped, context_key: str, source: str) -> ShadowChoice:
    if isinstance(entry, Skipped):
        return ShadowChoice(entry.shadow_request_id, False, entry.reason, entry.detail, source)
    link, place = entry.link, bucket(entry.link.shadow_request_id, context_key)
    until = written_end(link.ends_at)
    if link.ends_at is not None and link.ends_at <= time.time() * 1000:
        status, why = "expired", f"it ended at {until}"
    elif place < entry.rate:
        status, why = "sampled", f"bucket {place:.4f} is below the rate {entry.rate:g}"
    else:
        status, why = "not_sampled", f"bucket {place:.4f} is not below the rate {entry.rate:g}"
    facts = (entry.candidate.key, entry.rate, place, until, link.tools)
    return ShadowChoice(link.shadow_request_id, status == "sampled", status, why, source, *facts)


def _why(detail: EvaluationDetail, flag: JsonObject) -> str:
    reason = detail.reason
    match reason["kind"]:
        case "FALLTHROUGH":
            return "no target or rule matches, so the fallthrough applies" + _rollout(flag["fallthrough"])
        case "RULE_MATCH":
            rule = flag["rules"][reason["ruleIndex"]]
            name = (
                f'"{rule["id"]}"' if rule.get("id") else f"{reason['ruleIndex'] + 1}, which has no id and no shadows,"
            )
            return f"rule {name} matches: {' and '.join(map(_clause, rule['clauses'])) or 'always'}" + _rollout(rule)
        case "TARGET_MATCH":
            return "its key is targeted by name, and targets have no shadows"
        case "OFF":
            return "the flag is off"
        case "PREREQUISITE_FAILED":
            return f'the prerequisite "{reason["prerequisiteKey"]}" is not met'
        case _:
            return f"ldclient answers {reason.get('errorKind')}; `ldai flags check` gives the place"


def _rollout(choice: Json) -> str:
    return "; its percentage rollout picks by the context's key" if mapping(choice).get("variation") is None else ""


def _clause(clause: JsonObject) -> str:
    kind = f"{clause['contextKind']}:" if clause.get("contextKind") not in (None, "user") else ""
    subject = "" if clause["op"] == "segmentMatch" else f"{kind}{clause['attribute']} "
    return f"{subject}{'not ' if clause.get('negate') else ''}{clause['op']} {to_json(clause['values'])}"
