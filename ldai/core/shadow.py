"""A shadow entry: which candidate runs beside which primary, for whom, and until when."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from ldai.core.errors import InputError
from ldai.core.stripping import lost_tools, strip
from ldai.core.values import Json
from ldai.core.variation import ShadowTools, Variation
from ldai.core.variation_format import is_enabled, is_number, parse_variation

DEFAULT_TIMEOUT_MS = 30_000


class ShadowLink(NamedTuple):
    """What ties a shadow's run to its experiment. `shadow_request_id` is the entry's id, the same on every run.

    `ends_at` is in epoch milliseconds. `tracked` says whether its events go to LaunchDarkly. `lost_tools` says that
    the candidate would be served with tools that it does not have here.
    """

    shadow_request_id: str
    primary_variation_key: str = ""
    primary_fingerprint: str = ""
    owner_kind: str = ""
    owner_id: str = ""
    tools: ShadowTools = "stripped"
    timeout_ms: float = DEFAULT_TIMEOUT_MS
    ends_at: float | None = None
    tracked: bool = True
    lost_tools: bool = False


class Shadow(NamedTuple):
    """A usable entry. The candidate is already stripped as `link.tools` asks."""

    link: ShadowLink
    candidate: Variation
    rate: float

    @property
    def name(self) -> str:
        """What tells it from the other shadows of one primary."""
        return f"{self.link.shadow_request_id}/{self.candidate.key}"


class Skipped(NamedTuple):
    """An entry that cannot run. `reason` is malformed, missing, disabled, invalid, expired or no_handler."""

    shadow_request_id: str
    reason: str
    detail: str


def bucket(shadow_request_id: str, context_key: str) -> float:
    """A context's place from 0 to 1, the same in every LaunchDarkly SDK. It is sampled when this is below the rate."""
    text = f"{shadow_request_id}.{context_key}".encode("utf-8", "surrogatepass")
    return int(hashlib.sha1(text, usedforsecurity=False).hexdigest()[:15], 16) / 2**60


def slot_of(reason: Json) -> str | None:
    """Where an evaluation's shadows are listed: "fallthrough", a rule's id, or nowhere."""
    if not reason:
        return None
    kind = reason.get("kind")
    return "fallthrough" if kind == "FALLTHROUGH" else (reason.get("ruleId") or None) if kind == "RULE_MATCH" else None


def parse_shadows(
    configuration: Json,
    slot: str,
    primary: Variation,
    tools: ShadowTools = "stripped",
    timeout_ms: float = DEFAULT_TIMEOUT_MS,
    tracked: bool = True,
) -> list[Shadow | Skipped]:
    """The entries of one slot of a `shadowConfiguration`. It never raises: a bad entry is `Skipped`.

    An entry's own `shadowTools` beats `tools`.
    """
    entries = _field(_field(configuration, "shadows"), slot)
    parsed: list[Shadow | Skipped] = []
    for entry in entries if isinstance(entries, list) else ():
        name, key = _field(entry, "id"), _field(entry, "variationKey")
        if cause := why_malformed(entry):
            parsed.append(Skipped(str(name or ""), "malformed", cause))
            continue
        link = ShadowLink(
            name,
            primary.key,
            primary.fingerprint,
            _text(entry.get("ownerKind")),
            _text(entry.get("ownerId")),
            entry.get("shadowTools") or tools,
            timeout_ms,
            entry["endsAt"],
            tracked,
        )
        parsed.append(_shadow(link, key, _field(_field(configuration, "variations"), key), entry, primary))
    return parsed


def _shadow(link: ShadowLink, key: str, value: Json, entry: Json, primary: Variation) -> Shadow | Skipped:
    name = link.shadow_request_id
    if value is None:
        return Skipped(name, "missing", f'its variation "{key}" does not exist')
    if isinstance(value, Mapping) and not is_enabled(value):
        return Skipped(name, "disabled", f'its variation "{key}" is disabled')
    try:
        if isinstance(value, Mapping) and not value["_ldMeta"].get("variationKey"):
            value = {**value, "_ldMeta": {**value["_ldMeta"], "variationKey": key}}
        whole = parse_variation(value, primary.config_key)
        candidate = strip(whole, link.tools)
        rate = min(max(entry["samplingRate"], 0), 1)
        return Shadow(link._replace(lost_tools=lost_tools(whole, candidate)), candidate, rate)
    except InputError as error:
        return Skipped(name, "invalid", f'its variation "{key}" is invalid: {error}')


def why_malformed(entry: Json) -> str | None:
    for field in ("id", "variationKey"):
        if not _text(_field(entry, field)):
            return f'"{field}" is not a non-empty string'
    for field in ("samplingRate", "endsAt"):
        if not is_number(entry.get(field)):
            return f'"{field}" is not a number'
    if entry.get("shadowTools") not in (None, "stripped", "replay"):
        return '"shadowTools" is neither "stripped" nor "replay"'
    return None


def _field(value: Json, name: str) -> Json:
    return value.get(name) if isinstance(value, Mapping) else None


def _text(value: Json) -> str:
    return value if isinstance(value, str) else ""
