"""Makes a variation from a model's name, as people give it on the command line."""

from collections.abc import Mapping

from ldai.core.variation import Variation
from ldai.core.variation_format import parse_variation

_MAX_TOKENS = 4_096


def named_model(name: str, instructions: str, key: str, handlers: object = None) -> Variation:
    """`name` is MODEL or PROVIDER:MODEL. A provider that has one of the user's `handlers` is known."""
    handled = [provider.lower() for provider in handlers] if isinstance(handlers, Mapping) else []
    # Local models have colons in their names too, so only a known provider counts as a prefix.
    provider, _, model = name.partition(":")
    if not model or provider.lower() not in ("openai", "anthropic", *handled):
        provider, model = "anthropic" if name.lower().startswith("claude") else "openai", name
        if len(handled) == 1 and "*" not in handled:
            [provider] = handled
    source = {
        "model": {"name": model, "parameters": {"max_tokens": _MAX_TOKENS}},
        "provider": {"name": provider},
        "instructions": instructions,
    }
    return parse_variation(source, key)
