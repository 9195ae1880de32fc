"""The options of every command that compares, declared once."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from ldai.cli.prices import PricesFile
from ldai.cli.signatures import Option
from ldai.compare.options import Options
from ldai.core.errors import InputError
from ldai.reports.status_line import StatusLine

Command = Callable[..., None]

_OTHER_KINDS = ("llm", "procedure", "schema", "factuality", "refusal", "tone")

PairBy = Annotated[
    str | None,
    Option(metavar="KEY", help="Pair recordings by a tag's name, by file or by position. Default: by content."),
]
Control = Annotated[
    str | None, Option(metavar="FILE", help="A second recording of the baseline, whose drift is the noise floor.")
]


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


def comparison_options(
    margin: Annotated[list[str] | None, _text("AXIS=HARM", "Harm to tolerate: latency=50% or errors=3pt.")] = None,
    guard: Annotated[list[str] | None, _text("AXIS", "Let this axis decide the verdict.")] = None,
    unguard: Annotated[list[str] | None, _text("AXIS", "Show this axis, but do not let it decide.")] = None,
    unit: Annotated[str | None, _text("UNIT", "What counts once: context (default), conversation or input.")] = None,
    policy: Annotated[
        str | None, _text("FILE", "Reject a candidate that breaks rules which the baseline keeps.")
    ] = None,
    scores: Annotated[str | None, _text("FILE", "Rewards or labels, as CSV or JSONL.")] = None,
    judge: Annotated[str | None, _text("MODEL", 'A model, an AI Config\'s key, or "own". This spends money.')] = None,
    judge_max_cost: Annotated[float | None, Option(metavar="USD", min=0, help="Stop judging here.")] = None,
    judge_max_pairs: Annotated[int | None, Option(metavar="N", min=0, help="Judge at most this many.")] = None,
    judge_concurrency: Annotated[int | None, Option(metavar="N", min=1, help="Judge calls at once.")] = None,
    flags: Annotated[str | None, _text("FILE", "The flags file. Default: LDAI_FLAGS or LD_SDK_KEY.")] = None,
    prices: PricesFile = None,
    semantic: Annotated[
        str | None, _text("MEASURE", "auto (default), lexical, embeddings or a model's folder.")
    ] = None,
    # These three are shadow-diff's. A comparison here draws no random numbers, so the seed changes nothing.
    judge_model: Annotated[str | None, Option(hidden=True)] = None,
    judge_backend: Annotated[str | None, Option(hidden=True)] = None,
    seed: Annotated[int | None, Option(hidden=True)] = None,
) -> Options:
    return Options(
        margins=dict(map(_margin, _listed(margin))),
        guard=_listed(guard),
        unguard=_listed(unguard),
        unit=unit,
        policy=policy,
        scores=scores,
        judge=_judge(judge, judge_model, judge_backend),
        judge_max_cost=judge_max_cost,
        judge_max_pairs=judge_max_pairs,
        judge_concurrency=judge_concurrency,
        flags=flags,
        prices=prices,
        semantic="lexical" if semantic == "bm25" else semantic,
    )


@contextlib.contextmanager
def with_progress(options: Options) -> Iterator[Options]:
    """The options, with a line on standard error for a comparison that takes long."""
    with StatusLine(sys.stderr, quiet_for=2.0) as line:
        yield {**options, "progress": line.count}


def gathers(name: str, gather: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the options of `gather`, in place of its parameter `name`, which gets what `gather` returns."""
    shared = inspect.signature(gather).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(**{name: gather(**{option: given.pop(option) for option in shared})}, **given)

        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != name]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _listed(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]


def _margin(setting: str) -> tuple[str, float]:
    axis, _, harm = setting.partition("=")
    figure = harm.removesuffix("%").removesuffix("pt")
    try:
        return axis.strip(), float(figure) / (1 if figure == harm else 100)
    except ValueError:
        raise InputError(f'--margin: "{setting}" is not AXIS=HARM. Write it like latency=0.5 or latency=50%.') from None


def _judge(judge: str | None, model: str | None, backend: str | None) -> str | None:
    """shadow-diff names a kind of judge, and its model apart. Its general kinds mean the built-in rubric here."""
    if judge == "none":
        return None
    if judge in _OTHER_KINDS:
        raise InputError(
            f"--judge {judge} is a kind of judge in shadow-diff. Here, name a model, or put the rubric in an AI Config "
            "and pass --judge config:KEY."
        )
    if judge not in ("auto", "sanity", "pairwise"):
        if model or backend:
            raise InputError("--judge-model and --judge-backend go with --judge pairwise. Or just write --judge MODEL.")
        return judge
    if backend not in (None, "openai", "anthropic"):
        raise InputError(f'--judge-backend: there is no "{backend}" judge. Choose openai or anthropic.')
    if model:
        return f"{backend}:{model}" if backend else model
    for provider, usual in (("anthropic", "claude-haiku-4-5"), ("openai", "gpt-4o-mini")):
        if backend == provider or (backend is None and os.environ.get(f"{provider.upper()}_API_KEY")):
            return f"{provider}:{usual}"
    if judge == "auto":
        return None
    raise InputError(f"--judge {judge} needs ANTHROPIC_API_KEY or OPENAI_API_KEY. Or name a model: --judge MODEL.")
