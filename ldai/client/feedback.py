"""A user's feedback on a run, and the token that names the run in another process."""

import base64
import math
import time
from typing import Literal, NotRequired, TypedDict

from ldai.core.errors import InputError
from ldai.core.run import Run, Score
from ldai.core.validation import validate
from ldai.core.values import Json, from_json, to_json

Feedback = Literal["positive", "negative"] | bool | float

_MAX_TOKEN = 4096


class _Token(TypedDict):
    runId: str
    configKey: str
    variationKey: NotRequired[str]
    version: int
    graphKey: NotRequired[str]


def write_token(run: Run) -> str:
    """The resumption token of LaunchDarkly's SDKs: unsigned, and with no context in it."""
    assert run.variation
    fields = {
        "runId": run.id,
        "configKey": run.variation.config_key,
        "variationKey": run.variation.key or None,
        "version": run.variation.version,
        "graphKey": run.graph_key,
    }
    text = to_json({name: value for name, value in fields.items() if value is not None})
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def read_token(token: object) -> dict[str, Json]:
    """The data of the run's events."""
    try:
        if isinstance(token, str) and len(token) <= _MAX_TOKEN:
            fields = validate(_Token, from_json(base64.urlsafe_b64decode(token.strip() + "==")))
            return {"variationKey": "", "modelName": "", "providerName": "", **fields}
    except ValueError:
        pass
    raise InputError("Feedback needs a result, or the whole of its `token`.")


def read_feedback(run_id: str, value: Feedback) -> tuple[str, float, Score]:
    """The event's name and value, and the score to store."""
    if isinstance(value, bool) or value in ("positive", "negative"):
        word = value if isinstance(value, str) else "positive" if value else "negative"
        score = Score(run_id, "feedback", "thumbs", float(word == "positive"), created_at=time.time())
        return f"$ld:ai:feedback:user:{word}", 1, score
    if isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value):
        return "ldai:feedback:rating", float(value), Score(run_id, "feedback", "rating", float(value), "", time.time())
    raise InputError('Feedback is "positive", "negative" or a finite number.')
