"""Starts or finds the demo's models: simulated, local, or at a URL."""

import argparse
import os
from contextlib import ExitStack
from typing import Any, NamedTuple

import local_model
from simulated_model import SimulatedModel

import ldai
from ldai.providers.openai import OpenAIHandler
from ldai.reports.text import one_line

TIMEOUT_SECONDS = 300
# Made up, like the models.
SIMULATED_PRICES = {
    "_per": 1_000_000,
    "sim-large": {"input": 2.5, "output": 10},
    "sim-small": {"input": 0.15, "output": 0.6},
    "sim-tiny": {"input": 0.05, "output": 0.2},
    "sim-judge-mini": {"input": 0.15, "output": 0.6},
}


class Models(NamedTuple):
    """A model that is not in `servers` shares the primary's. `at_once` is how many questions are asked at a time."""

    about: str
    primary: str
    shadows: list[str]
    judge: str | None
    servers: dict[str, OpenAIHandler]
    at_once: int = 8
    prices: dict[str, Any] | None = None
    config: str = "assistant"

    def answer(self, request: ldai.Request) -> Any:
        return (self.servers.get(request.model) or self.servers[self.primary])(request)

    def check(self, max_tokens: int) -> None:
        """Greet each model, so that a wrong name shows at once and no measured call includes the SDK's start."""
        greeting = (ldai.Message("user", "Say OK."),)
        settings = {"max_tokens": max_tokens, "timeout": TIMEOUT_SECONDS}
        for model in filter(None, [self.primary, *self.shadows, self.judge]):
            try:
                self.answer(ldai.Request(model, greeting, settings, is_shadow=model != self.primary))
            except Exception as error:
                cause = one_line(ldai.redact(str(error)), 300).rstrip(".")
                refused = getattr(error, "status_code", None) in (401, 403)
                way_out = (
                    "Name the variable that holds the key with --key-from" if refused else "Check the URL and name"
                )
                raise ldai.InputError(f'The model "{model}" did not answer: {cause}. {way_out}.') from None


def start(options: argparse.Namespace, running: ExitStack) -> Models:
    """Any server that is started ends with `running`."""
    primary, shadows = options.primary or "sim-large", list(dict.fromkeys(options.shadow or ["sim-small", "sim-tiny"]))
    if options.base_url:
        server = OpenAIHandler(base_url=options.base_url, api_key=os.environ.get(options.key_from or ""))
        return Models("The models are those at --base-url.", primary, shadows, options.judge, {primary: server})
    # A proxy cannot reach a server on this machine.
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
    if options.local:
        names, cache = (local_model.LARGER, local_model.SMALLER), options.cache.expanduser()
        urls = {name: running.enter_context(local_model.serve(name, cache)) for name in names}
        servers = {name: OpenAIHandler(base_url=url) for name, url in urls.items()}
        return Models("The models are real, and run on this machine.", names[0], [names[1]], None, servers, at_once=1)
    about = (
        "The models, their prices and the judge are SIMULATED, behind a real OpenAI-compatible server on this machine. "
        "For real ones, pass --local or --base-url."
    )
    servers = {primary: OpenAIHandler(base_url=running.enter_context(SimulatedModel()).base_url)}
    judge = options.judge or "sim-judge-mini"
    return Models(about, primary, shadows, judge, servers, 10, SIMULATED_PRICES, "simulated-assistant")
