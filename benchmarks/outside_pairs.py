"""Public data sets as pairs of runs, with judges that play their recorded labels through the real judge's code."""

import gzip
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ldai.compare.api import compare
from ldai.compare.result import Comparison
from ldai.core.messages import Message, Request, Response, read_message
from ldai.core.run import ModelStep, Run

_BLOCK = re.compile(r"\[(?:Request|Answer A|Answer B) (\w+)\]\n(.*?)\n\[End \1\]", re.DOTALL)


def shown(request: Request) -> tuple[str, ...]:
    """The request and the answers A and B, as a judge sees them."""
    return tuple(text for _, text in _BLOCK.findall(request.messages[-1].text))


def _rows(lines: Iterable[str]) -> list[Any]:
    return [json.loads(line) for line in lines if line.strip()]


def _run(name: str, question: str, answer: str) -> Run:
    step = ModelStep(Request("", (Message("user", question),)), Response(answer), 0.0, 0.0)
    return Run(name, "recorded", "chat", "completed", 0.0, steps=(step,))


def _judged(cases: Sequence[tuple[str, str, str, str, str]]) -> Comparison:
    """Each case is a question, the two answers, and the judge's reply with the baseline first and then second."""
    replies = {(question, old, new): first for question, old, new, first, _ in cases}
    replies |= {(question, new, old): second for question, old, new, _, second in cases}
    pairs = [(_run(f"a{n}", case[0], case[1]), _run(f"b{n}", case[0], case[2])) for n, case in enumerate(cases)]
    handlers: dict[str, Callable[[Request], str]] = {"*": lambda request: replies[shown(request)]}
    return compare(pairs, judge="recorded", handlers=handlers, semantic="lexical")


def vicuna_against(shared: Path, baseline: str) -> Comparison:
    """Vicuna as the candidate, with GPT-4's scores read as a win, a tie or a loss."""
    cases = []
    for row in _rows((shared / "data/vicuna80/vicuna80.jsonl").read_text("utf-8").split("\n")):
        theirs, vicunas = row["scores"][baseline]
        first, second = ("tie", "tie") if theirs == vicunas else ("A", "B") if theirs > vicunas else ("B", "A")
        cases.append((row["question"], row["answers"][baseline], row["answers"]["vicuna-13b"], first, second))
    return _judged(cases)


def llmbar_winners(shared: Path) -> tuple[int, int]:
    """How many pairs keep a winner in both orders, and how many of those agree with the people's label."""
    rows = _rows((shared / "data/llmbar_mtbench/pairs.jsonl").read_text("utf-8").split("\n"))
    replies = [(row["gpt4"]["original"]["reply"], row["gpt4"]["swapped"]["reply"]) for row in rows]
    # Some rows hold the same texts with other replies, so each row's question carries its id.
    cases = [
        (f"{row['id']}. {row['input']}", row["output_1"], row["output_2"], *both)
        for row, both in zip(rows, replies, strict=True)
    ]
    harms = {pair.baseline.run_id: pair.harms.get("judge") for pair in _judged(cases).ranked}
    kept = [(harm, row["label"]) for n, row in enumerate(rows) if (harm := harms[f"a{n}"])]
    return len(kept), sum(label == (1 if harm > 0 else 2) for harm, label in kept)


def airline_trials(shared: Path) -> list[list[Run]]:
    """Four trials of one agent. Each conversation is a run, tagged with its task and its reward."""
    trials: list[list[Run]] = [[], [], [], []]
    with gzip.open(shared / "data/taubench_airline/trajectories.jsonl.gz", "rt", encoding="utf-8") as lines:
        for row in _rows(lines):
            messages = tuple(map(read_message, row["messages"]))
            steps = tuple(
                ModelStep(Request("gpt-4o", messages[:at]), Response(said.text, None, said.tool_calls), 0.0, 0.0)
                for at, said in enumerate(messages)
                if said.role == "assistant"
            )
            tags = {"task": str(row["task_id"]), "reward": str(row["reward"])}
            name = f"{row['trial']}/{row['task_id']}"
            trials[row["trial"]].append(Run(name, "recorded", "airline", "completed", 0.0, steps=steps, tags=tags))
    return trials


def airline_reward(run: Run) -> float:
    return float(run.tags["reward"])
