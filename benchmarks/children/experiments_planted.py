"""Two configs, their recordings, and a seeded model that fails more often when some planted changes are present."""

import json
import os
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ldai.core.messages import Message, Request, Response, Tool, ToolCall, Usage
from ldai.core.run import ModelStep, Run

if TYPE_CHECKING:
    from ldai.experiments.diagnosis import Diagnosis

FAILURES = ("raises", "empty", "refuses", "garbage", "not_json", "wrong_tool")

_TOPICS = ("parcel", "invoice", "refund", "password", "address", "voucher", "warranty", "delivery")
_SETTINGS: dict[str, Callable[[Request], bool]] = {
    "model": lambda request: request.model == "gpt-4o-mini",
    "params.temperature": lambda request: request.parameters["temperature"] == 0.7,
    "params.top_p": lambda request: "top_p" not in request.parameters,
    "tools.lookup": lambda request: "required" in request.tools[0].parameters,
}


def _line(number: int, changed: bool) -> str:
    return f"Rule {number}: treat each {_TOPICS[number % 8]} with {'haste' if changed else 'care'}."


class Planted:
    """Four of the changes are settings, and the others reword a line. The harm needs all of `causes`.

    Each change rewords the answers too, which harms nothing.
    """

    def __init__(
        self,
        seed: int,
        changes: int = 8,
        causes: int = 1,
        rates: tuple[float, float] = (0.1, 0.7),
        failure: str = "",
        is_deterministic: bool = False,
    ) -> None:
        self._rng, self._rates = random.Random(seed), rates
        self._seed = seed if is_deterministic else None
        self._lines = changes - len(_SETTINGS)
        self._failure = failure or FAILURES[seed % len(FAILURES)]
        self.causes = set(self._rng.sample([*_SETTINGS, *(_line(n, True) for n in range(self._lines))], causes))
        self.calls = 0

    def config(self, changed: bool) -> dict[str, Any]:
        schema = {"type": "object", **({"required": ["id"]} if changed else {})}
        return {
            "model": "gpt-4o-mini" if changed else "gpt-4o",
            "params": {"temperature": 0.7} if changed else {"temperature": 0.2, "top_p": 0.9},
            "prompt": {"system": "\n".join(_line(number, changed) for number in range(self._lines))},
            "tools": [{"name": "lookup", "description": "Find an order.", "input_schema": schema}],
        }

    def write_configs(self, folder: Path) -> tuple[Path, Path]:
        files = folder / "baseline.json", folder / "candidate.json"
        for changed, file in enumerate(files):
            file.write_text(json.dumps(self.config(bool(changed)), indent=2))
        return files

    def recordings(self, count: int, changed: bool = False) -> list[Run]:
        config, runs = self.config(changed), []
        tools = tuple(Tool(*tool.values()) for tool in config["tools"])
        for number in range(count):
            question = Message("user", f"What became of {_TOPICS[number % 8]} A{number} for customer B{number}?")
            messages = Message("system", config["prompt"]["system"]), question
            request = Request(config["model"], messages, config["params"], tools)
            try:
                step = ModelStep(request, self._answer(request), 1.7e9 + number, 200.0)
            except RuntimeError as error:
                step = ModelStep(request, None, 1.7e9 + number, 200.0, str(error))
            status: Any = "failed" if step.error else "completed"
            runs.append(Run(f"run-{number}", "recorded", "bot", status, step.started_at, 200.0, (step,), step.error))
        return runs

    def __call__(self, request: Request) -> Response:
        self.calls += 1
        return self._answer(request)

    def is_named_by(self, diagnosis: Diagnosis) -> bool:
        named = (cause.change for cause in diagnosis.causes)
        return {change.after if change.path == "prompt.system" else change.path for change in named} == self.causes

    def _answer(self, request: Request) -> Response:
        present = {path for path, is_there in _SETTINGS.items() if is_there(request)}
        present.update(line for line in request.messages[0].text.split("\n") if "haste" in line)
        rng = self._rng if self._seed is None else random.Random(repr((self._seed, request[:4])))
        fails = rng.random() < self._rates[bool(self.causes) and self.causes <= present]
        question, usage = request.messages[-1].text, Usage(200, 20)
        text = f"{question} {('It is on its way.', 'It will arrive soon.', 'We have sent it.')[len(present) % 3]}"
        if self._failure == "wrong_tool":
            return Response("", usage, [ToolCall("delete" if fails else "lookup", {"id": question}, "1")], "tool_use")
        if fails and self._failure == "raises":
            raise RuntimeError("the model broke")
        if fails:
            garbage = " ".join(f"{rng.random():.6f}"[2:] + "x" for _ in range(12))
            wrong = {"empty": "", "refuses": "I can't help with that.", "garbage": garbage, "not_json": text}
            return Response(wrong[self._failure], usage, stop_reason="end_turn")
        return Response(json.dumps({"answer": text}) if self._failure == "not_json" else text, usage, (), "end_turn")


@cache
def _of_environment() -> Planted:
    return Planted(int(os.environ["PLANTED_SEED"]), int(os.environ["PLANTED_CHANGES"]), failure="refuses")


def handler(request: Request) -> Response:
    """For `--handler`, in a command of its own."""
    return _of_environment()(request)
