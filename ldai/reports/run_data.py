"""What the views say about a stored run, as words and as JSON."""

import json
from datetime import UTC, datetime

from ldai.core.messages import Usage, message_data, tool_call_data
from ldai.core.prices import Prices
from ldai.core.run import ModelStep, Run, Step
from ldai.core.values import Json, freeze
from ldai.reports.amounts import money
from ldai.reports.text import one_line
from ldai.store.families import Family, models_of


def as_json(value: Json) -> str:
    """JSON in ASCII, so that no recorded character acts on a terminal."""
    return json.dumps(freeze(value), indent=2)


def moment(seconds: float) -> str:
    """Local time."""
    try:
        return f"{datetime.fromtimestamp(seconds, UTC).astimezone():%Y-%m-%d %H:%M:%S}"
    except ValueError, OverflowError, OSError:
        return str(seconds)


def short_id(run_id: str) -> str:
    """Enough of an id to be unique among millions."""
    return one_line(run_id[:13], 60)


def variation_key(run: Run) -> str:
    steps = run.model_steps
    return steps[0].request.variation_key if steps else run.variation.key if run.variation else ""


def cost_words(cost: float | None, usage: Usage | None) -> str:
    return money(cost) if cost is not None else "unpriced" if usage else "-"


def token_words(usage: Usage | None) -> str:
    if usage is None:
        return "tokens unknown"
    cache = [
        f"{count:,} {name}" for count, name in ((usage.cached, "cached"), (usage.cache_write, "to cache")) if count
    ]
    given = f"{usage.input:,} in" + (f" ({', '.join(cache)})" if cache else "")
    return f"{given}, {usage.output:,} out" + (f" ({usage.reasoning:,} reasoning)" if usage.reasoning else "")


def step_name(step: Step) -> str:
    return f"model {step.request.model}" if isinstance(step, ModelStep) else f"tool {step.call.name}"


def family_data(family: Family, prices: Prices, *, steps: bool = False) -> dict[str, Json]:
    run, usage = family.run, family.run.usage
    data = {
        **{name: getattr(run, name) for name in ("id", "kind", "task_type", "status", "started_at", "duration_ms")},
        "latency_ms": run.latency_ms,
        "variation_key": variation_key(run) or None,
        "model": next(iter(models_of(run)), None),
        "usage": usage and usage._asdict(),
        "cost": prices.of_run(run),
        **{name: getattr(run, name) for name in ("error", "error_type", "parent_id", "trace_id", "tags", "redacted")},
        "shadow_request_id": run.shadow and run.shadow.shadow_request_id,
        "scores": [dict(zip(score._fields[1:], score[1:], strict=True)) for score in family.scores],
    }
    if steps:
        given = run.input and {"content": run.input.content, "variables": run.input.variables}
        data |= {"input": given, "output": run.output, "captured": run.captured, "steps": _steps_data(run, prices)}
    for kind in ("shadow", "judge", "replay") if steps else ("shadow", "judge"):
        data[f"{kind}s"] = [family_data(child, prices) for child in family.children if child.run.kind == kind]
    return data


def repeated_messages(run: Run) -> list[int]:
    """For each step, how many of its first messages the model call before it had sent too."""
    counts, previous = [], None
    for step in run.steps:
        count = 0
        if isinstance(step, ModelStep):
            messages = step.request.messages
            count = len(previous) if previous and messages[: len(previous)] == previous else 0
            previous = messages
        counts.append(count)
    return counts


def _steps_data(run: Run, prices: Prices) -> list[dict[str, Json]]:
    steps = []
    for step, repeated in zip(run.steps, repeated_messages(run), strict=True):
        data: dict[str, Json] = {"started_at": step.started_at, "duration_ms": step.duration_ms}
        if not isinstance(step, ModelStep):
            steps.append({"type": "tool", **tool_call_data(step.call), **data, "result": step.result})
            steps[-1]["is_error"] = step.is_error
            continue
        request, response = step.request, step.response
        data |= {"first_token_ms": step.first_token_ms, "cost": prices.of_step(step), "error": step.error}
        data |= {"parameters": request.parameters, "tools": [tool.name for tool in request.tools]}
        data |= {"repeated_messages": repeated, "messages": list(map(message_data, request.messages[repeated:]))}
        data["usage"] = response and response.usage and response.usage._asdict()
        data["response"] = response and {
            **{name: getattr(response, name) for name in ("text", "thinking", "stop_reason", "model")},
            "tool_calls": list(map(tool_call_data, response.tool_calls)),
        }
        steps.append({"type": "model", "model": request.model, "provider": request.provider, **data})
    return steps
