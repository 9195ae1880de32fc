"""Makes runs from a seed, and feeds them to the recorder at a steady rate. Prints its figures as JSON."""

import json
import random
import sys
import time
from collections.abc import Iterator
from itertools import count

from benchmarks.children.peak_memory import peak_mb
from ldai.core.context import Context
from ldai.core.ids import child_id
from ldai.core.messages import Response, Usage
from ldai.core.run import ModelStep, Run
from ldai.core.shadow import Shadow, ShadowLink
from ldai.core.variation import Input, Variation
from ldai.core.variation_format import parse_variation
from ldai.store.recorder import recorder_for

WORDS = ("the", "order", "was", "shipped", "on", "Monday,", "refund", "12", "items", "please", "check", "delivery.")


def prose(chance: random.Random, size: int) -> str:
    return " ".join(chance.choices(WORDS, k=size // 5))[:size]


def _variation(key: str, model: str, prompt: str) -> Variation:
    value = {"model": {"name": model}, "provider": {"name": "openai"}, "instructions": prompt}
    return parse_variation({**value, "_ldMeta": {"variationKey": key}}, "support")


def traffic(seed: int, size: int = 1000, start: float | None = None, gap: float = 0.0) -> Iterator[Run]:
    """Runs with `size` bytes of their own text. One question in ten holds an email, and one in ten has a shadow."""
    chance = random.Random(seed)
    prompt, text = prose(chance, 500), prose(chance, 100_000 + size)
    large, small = _variation("large", "gpt-4o", prompt), _variation("small", "gpt-4o-mini", prompt)
    shadow = Shadow(ShadowLink("s1", "large", large.fingerprint), small, 0.1)
    for number in count():
        at, cut = time.time() if start is None else start + number * gap, chance.randrange(100_000)
        question = text[cut : cut + size // 4] + (f" ada{number}@example.com" if number % 10 == 3 else "")
        given, user = Input(question), f"user-{cut}"
        answer = Response(text[cut + size // 4 : cut + size], Usage(300 + cut % 99, 150 + cut % 77), (), "end_turn")
        messages, context = large.render(given), Context(user, {"kind": "user", "key": user})
        steps = (ModelStep(large.request(messages), answer, at, 800.0),)
        shadows = (shadow,) if number % 10 == 0 else ()
        fields = {"variation": large, "input": given, "context": context, "shadows": shadows}
        run = Run(child_id(str(seed), str(number)), "primary", "support", "completed", at, 801.0, steps, **fields)
        yield run
        if shadows:
            steps = (ModelStep(small.request(messages, is_shadow=True), answer, at, 400.0),)
            yield run.shadow_run(shadow, "completed")._replace(steps=steps, input=given, duration_ms=401.0)


def feed(target: str, seed: int, seconds: int, rate: int) -> dict[str, float]:
    recorder, runs = recorder_for(target), traffic(seed)
    recorder.add(next(runs))
    recorder.flush(60)
    began, cpu, own_cpu = time.monotonic(), time.process_time(), time.thread_time()
    deepest, early_mb = 0, 0.0
    for tick in range(seconds * 100):
        for _ in range(rate // 100):
            recorder.add(next(runs))
        deepest = max(deepest, recorder.depth)
        early_mb = peak_mb() if tick == seconds * 33 else early_mb
        time.sleep(max(0.0, began + (tick + 1) / 100 - time.monotonic()))
    recorder.flush(120)
    writer_cpu = time.process_time() - cpu - (time.thread_time() - own_cpu)
    figures = {"seconds": time.monotonic() - began, "dropped": recorder.dropped, "deepest": deepest}
    stored = seconds * rate - recorder.dropped - recorder.depth
    return {**figures, "writer_us": writer_cpu / stored * 1e6, "early_mb": early_mb, "peak_mb": peak_mb()}


if __name__ == "__main__":
    print(json.dumps(feed(sys.argv[1], *map(int, sys.argv[2:]))))
