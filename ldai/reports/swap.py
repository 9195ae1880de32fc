"""One swapped step, as terminal text or JSON."""

from ldai.core.run import ModelStep
from ldai.core.values import Json, as_text
from ldai.experiments.swap import Swap
from ldai.reports.amounts import duration, money
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.line_diff import line_diff, painted
from ldai.reports.text import one_line


def render_swap(swap: Swap, paint: Paint = PLAIN) -> str:
    before, after = swap.before, swap.after
    lines = [paint(f"Step {swap.step} of run {one_line(swap.run_id, 40)}: - original, + replay", "strong")]
    lines += [painted(line, paint) for line in _diff(swap)]
    lines += [""] if _said(before) != _said(after) else ["The answer is the same.", ""]
    took = f"{duration(before.duration_ms)} → {duration(after.duration_ms)}"
    lines.append(f"latency  {took} ({_sign(swap.latency_delta_ms)}{duration(abs(swap.latency_delta_ms))})")
    costs = " → ".join("unknown" if step.cost is None else money(step.cost) for step in (before, after))
    delta = swap.cost_delta
    lines.append(f"cost     {costs}" + ("" if delta is None else f" ({_sign(delta)}{money(abs(delta))})"))
    if (old := _tokens(before)) and (new := _tokens(after)):
        lines.append(f"tokens   {old:,} → {new:,} ({new - old:+,})")
    return "\n".join([*lines, *swap.notes])


def swap_json(swap: Swap) -> dict[str, Json]:
    def side(step: ModelStep) -> dict[str, Json]:
        figures = {"latency_ms": step.duration_ms, "cost": step.cost, "tokens": _tokens(step)}
        return {"model": step.request.model, "output": "\n".join(_said(step)), **figures}

    deltas = {"cost_delta": swap.cost_delta, "latency_delta_ms": swap.latency_delta_ms}
    sides = {"original": side(swap.before), "replay": side(swap.after)}
    return {"run_id": swap.run_id, "step": swap.step, **sides, "diff": _diff(swap), **deltas, "notes": list(swap.notes)}


def _sign(value: float) -> str:
    return "-" if value < 0 else "+"


def _tokens(step: ModelStep) -> int | None:
    return step.response.usage.total if step.response and step.response.usage else None


def _diff(swap: Swap) -> list[str]:
    return line_diff(_said(swap.before), _said(swap.after))


def _said(step: ModelStep) -> list[str]:
    response = step.response
    lines = response.text.splitlines() if response else []
    lines += [f"→ {call.name}({as_text(call.arguments)})" for call in response.tool_calls] if response else []
    return [*lines, *f"[failed: {step.error}]".splitlines()] if step.error else lines
