"""One run as a tree of its steps, with their tokens and timing."""

from collections.abc import Iterator

from ldai.core.messages import Message, ToolCall
from ldai.core.prices import Prices
from ldai.core.run import ModelStep, Run, Step
from ldai.core.values import as_text
from ldai.reports import traces
from ldai.reports.amounts import duration
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.columns import painted_status
from ldai.reports.run_data import cost_words, moment, repeated_messages, step_name, token_words, variation_key
from ldai.reports.text import one_line, printable
from ldai.store.families import Family

_LABEL = 10
_NAME = 200


def render(family: Family, prices: Prices, paint: Paint = PLAIN, width: int | None = 110) -> str:
    """With no `width`, every text is shown whole."""
    run = family.run
    lines = [headline(run, paint), *_facts(run, prices, width), ""]
    for index, (step, repeated) in enumerate(zip(run.steps, repeated_messages(run), strict=True), 1):
        branch, stem = ("└─", "  ") if index == len(run.steps) else ("├─", "│ ")
        lines.append(
            f"{branch} {index}. {paint(one_line(step_name(step), _NAME), 'strong')}  {_figures(run, step, prices)}"
        )
        for name, text in _texts(step, repeated):
            lines += [f"{stem}   {line}" for line in _labelled(name, text, width and width - 5)]
    if not run.steps:
        lines.append("It has no steps.")
    if family.scores:
        lines += ["", paint("Scores", "strong")]
    for score in family.scores:
        said = f"{score.value:g} ({score.source})  {score.reasoning}".rstrip()
        lines += [f"  {line}" for line in _labelled(score.name, said, width and width - 2)]
    if family.children:
        lines += ["", traces.render(family.children, prices, paint)]
    return "\n".join(lines)


def headline(run: Run, paint: Paint) -> str:
    name = one_line("/".join(filter(None, (run.task_type, variation_key(run)))), _NAME)
    status = painted_status(one_line(run.status, _NAME), paint)
    return f"{one_line(f'{run.kind} {run.id}', _NAME)}  {paint(name, 'strong')}  {status}  {duration(run.duration_ms)}"


def _facts(run: Run, prices: Prices, width: int | None) -> Iterator[str]:
    used = f"{token_words(run.usage)} · {cost_words(prices.of_run(run), run.usage)}".removesuffix(" · -")
    facts = {
        "started": moment(run.started_at),
        "used": run.steps and used,
        "error": ": ".join(dict.fromkeys(filter(None, (run.error_type, run.error)))),
        "of run": run.parent_id,
        "shadow": run.shadow and run.shadow.shadow_request_id,
        "graph": run.graph_key,
        "trace": run.trace_id,
        "tags": ", ".join(f"{name}={value}" for name, value in run.tags.items()),
        "variables": run.input and run.input.variables and as_text(run.input.variables),
        "note": not run.captured and "Its prompts were not kept.",
    }
    for name, text in facts.items():
        if text:
            yield from _labelled(name, str(text), width)


def _figures(run: Run, step: Step, prices: Prices) -> str:
    parts = [f"at {duration(max(0.0, step.started_at - run.started_at) * 1000)}", f"took {duration(step.duration_ms)}"]
    if isinstance(step, ModelStep):
        if step.first_token_ms is not None:
            parts.append(f"first token {duration(step.first_token_ms)}")
        usage = step.response.usage if step.response else None
        parts += [token_words(usage), cost_words(prices.of_step(step), usage) if usage else ""]
        parts.append(one_line(step.response.stop_reason, _NAME) if step.response else "")
    return " · ".join(filter(None, parts))


def _texts(step: Step, repeated: int) -> Iterator[tuple[str, str]]:
    if not isinstance(step, ModelStep):
        yield "arguments", as_text(step.call.arguments)
        yield "error" if step.is_error else "result", "(never answered)" if step.result is None else step.result
        return
    for message in step.request.messages[repeated:]:
        # In a tool loop, the steps above already show these.
        if not (repeated and (message.tool_calls or message.role == "tool")):
            yield message.role, _message_text(message)
    if response := step.response:
        yield from ((name, text) for name, text in (("thinking", response.thinking), ("answer", response.text)) if text)
        yield from (("calls", _call_text(call)) for call in response.tool_calls)
    if step.error:
        yield "error", step.error


def _message_text(message: Message) -> str:
    parts = () if isinstance(message.content, str) else message.content
    others = [f"[{part.get('type')}]" for part in parts if "text" not in part]
    return " ".join(filter(None, (message.text, *others, *map(_call_text, message.tool_calls))))


def _call_text(call: ToolCall) -> str:
    return f"{call.name}({as_text(call.arguments)})"


def _labelled(name: str, text: str, width: int | None) -> list[str]:
    first, *rest = [one_line(text, max(20, width - _LABEL - 1))] if width else printable(text).split("\n")
    return [f"{one_line(name, 40):<{_LABEL}} {first}".rstrip(), *(f"{'':<{_LABEL}} {line}" for line in rest)]
