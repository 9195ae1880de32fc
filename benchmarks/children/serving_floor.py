"""The least that any SDK asks of ldclient for a call: one evaluation and five events."""

from functools import partial
from typing import Any

from ldclient import Context
from serving_meter import deliver, measure, peer_ldclient

NAMES = [f"$ld:ai:{name}" for name in ("duration:total", "generation:success")]
NAMES += [f"$ld:ai:tokens:{name}" for name in ("total", "input", "output")]
DATA = {"runId": "0" * 36, "configKey": "bot", "variationKey": "large", "version": 1}
DATA |= {"modelName": "gpt-4o", "providerName": "OpenAI"}

client = peer_ldclient()


def invoke(attributes: Any) -> None:
    context = Context.from_dict(attributes)
    client.variation_detail("bot", context, None)
    for name in NAMES:
        client.track(name, context, DATA, 1)


measure(invoke, partial(deliver, client))
