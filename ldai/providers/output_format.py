"""Asks OpenAI's APIs for an answer that fits a JSON Schema."""

from ldai.core.values import Json, JsonObject

_STRICT_KEYWORDS = frozenset(
    {
        *("type", "title", "description", "enum", "const", "anyOf", "$defs", "$ref"),
        *("properties", "required", "additionalProperties", "items", "minItems", "maxItems", "minimum", "maximum"),
    }
)


def named_schema(schema: JsonObject) -> dict[str, Json]:
    """Strict mode guarantees the fit but refuses most schemas, so it is asked for only where it is sure to be taken."""
    return {"name": "output", "schema": schema, "strict": schema.get("type") == "object" and _is_strict(schema)}


def _is_strict(schema: Json) -> bool:
    if not isinstance(schema, dict) or not schema.keys() <= _STRICT_KEYWORDS:
        return False
    if "$ref" in schema:
        return len(schema) == 1
    kinds, properties = str(schema.get("type", "")), schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(properties)
    if ("object" in kinds and not closed) or not (kinds or "anyOf" in schema):
        return False
    inner = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    return all(map(_is_strict, [*inner, schema.get("items")] if "array" in kinds else inner))
