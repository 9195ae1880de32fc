"""Removes from a candidate everything by which a model call could have a side effect."""

from collections.abc import Mapping
from functools import lru_cache

from ldai.core.values import Json, JsonObject
from ldai.core.variation import ShadowTools, Variation
from ldai.core.variation_format import parse_variation

# Names are compared in lower case and without separators, since providers spell them both ways.
_STEER_FUNCTIONS = frozenset({"toolchoice", "paralleltoolcalls", "maxtoolcalls"})
_ACT_AT_THE_PROVIDER = frozenset(
    {
        *("tools", "functions", "functioncall", "toolconfig", "toolresources", "builtintools", "nativetools"),
        *("mcpservers", "container", "skills", "connectors", "plugins", "datasources", "compoundcustom"),
        *("websearchoptions", "searchparameters", "searchsettings", "enablesearch"),
        *("conversation", "conversationid"),
    }
)
_SCHEMAS = frozenset({"responseformat", "text", "outputconfig", "outputformat", "schema", "responseschema"})


@lru_cache(maxsize=256)
def strip(variation: Variation, tools: ShadowTools = "stripped") -> Variation:
    """The variation without judges and provider-run tools; and without function tools, unless those are replayed."""
    source = {name: value for name, value in variation.source.items() if name != "judgeConfiguration"}
    keeps_functions = tools == "replay" and bool(variation.tools)
    unwanted = _ACT_AT_THE_PROVIDER if keeps_functions else _ACT_AT_THE_PROVIDER | _STEER_FUNCTIONS
    source["model"] = without_settings(source["model"], unwanted)
    source.pop("tools", None)
    if keeps_functions:
        source["tools"] = variation.source.get("tools")
    stripped = parse_variation(source, variation.config_key, needs_prompt=False)
    if keeps_functions and (stripped.tools != variation.tools or "tools" in stripped.parameters):
        source["tools"] = {
            name: {"name": name, "description": description, "parameters": schema, "customParameters": custom}
            for name, description, schema, custom in variation.tools
        }
        stripped = parse_variation(source, variation.config_key, needs_prompt=False)
    return stripped


def lost_tools(whole: Variation, stripped: Variation) -> bool:
    return whole.tools != stripped.tools or whole.parameters != without_settings(whole.parameters, _ACT_AT_THE_PROVIDER)


def without_settings(settings: JsonObject, unwanted: frozenset[str]) -> dict[str, Json]:
    """Model settings without some names, at any depth. Schemas are left alone: their names are the user's."""
    kept = {}
    for name, value in settings.items():
        plain = name.lower().replace("_", "").replace("-", "")
        if plain not in unwanted:
            kept[name] = (
                without_settings(value, unwanted) if isinstance(value, Mapping) and plain not in _SCHEMAS else value
            )
    return kept
