"""Serves a case with launchdarkly-server-sdk-ai, which is what `ldai` means in its environment."""

from functools import partial
from typing import Any

from ldai.providers.types import LDAIMetrics
from ldai.tracker import TokenUsage
from ldclient import Context
from serving_meter import HISTORY, QUESTION, VARIABLES, deliver, measure, peer_ldclient

from ldai import AICompletionConfigDefault, LDAIClient

client = peer_ldclient()
ai, default = LDAIClient(client), AICompletionConfigDefault(enabled=False)


def metrics(_: object) -> LDAIMetrics:
    return LDAIMetrics(success=True, tokens=TokenUsage(total=15, input=12, output=3))


def invoke(context: Any) -> None:
    config = ai.completion_config("bot", Context.from_dict(context), default, VARIABLES)
    config.create_tracker().track_metrics_of(metrics, lambda: [*config.messages, *HISTORY, QUESTION])


measure(invoke, partial(deliver, client))
