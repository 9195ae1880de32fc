"""Seeded traffic of a support bot and its shadow, for the tests and the benchmarks of the views."""

import random

from ldai.core.context import Context
from ldai.core.messages import Message, Response, Usage
from ldai.core.run import ModelStep, Run
from ldai.core.shadow import Shadow, ShadowLink
from ldai.core.variation_format import parse_variation
from ldai.store.agentlog import write_runs
from ldai.store.database import Store

MARKUP = (
    '</script><img src=x onerror="window.hit=1"><script>window.hit=1</script><!-- <b>bold</b> '
    "``` @octocat [a](http://127.0.0.1/) \x1b[2J \u202e"
)
REFUSAL = "I'm sorry, but I can't help with that."

_TOPICS = [
    ("Where is my order {n}?", "Order {n} left our warehouse on Monday and {will} arrive within {days} working days."),
    ("Can I return order {n}?", "Yes. Order {n} can go back within 30 days, and your refund {will} take {days} days."),
    (
        "I was charged twice for order {n}.",
        "The second charge for order {n} is a hold, and {will} clear in {days} days.",
    ),
    ("Please cancel order {n}.", "Order {n} is cancelled. The money {will} be back on your card within {days} days."),
]


def _variation(key, model, config, prompt="You help with orders."):
    value = {"model": {"name": model}, "provider": {"name": "openai"}, "instructions": prompt}
    return parse_variation({"_ldMeta": {"variationKey": key}, **value}, config)


def _step(variation, question, answer, at, ms):
    request = variation.request((Message("system", variation.source["instructions"]), Message("user", question)))
    usage = Usage(300 + 3 * len(question), len(answer) // 4 + 1)
    return (ModelStep(request, Response(answer, usage, stop_reason="end_turn"), at, ms),)


def traffic(
    count,
    *,
    refuse=0.0,
    reword=0.0,
    lose=0.0,
    speed=0.6,
    extra="",
    config="support-bot",
    shadow="s1",
    seed=1,
    prompt="You help with orders.",
):
    """(primary, shadow) runs. The shadow is cheaper. `extra` ends every question, and every answer of the shadow."""
    rng = random.Random(seed)
    large, mini = _variation("large", "gpt-4o", config), _variation("mini", "gpt-4o-mini", config, prompt)
    sampled = Shadow(ShadowLink(shadow, large.key, large.fingerprint), mini, 1.0)
    for n in range(count):
        question, answer = rng.choice(_TOPICS)
        question, days, at = (
            question.format(n=10_000 + n) + extra,
            rng.randint(2, 9),
            1_750_000_000.0 + 86_400 * (seed % 100) + 7 * n,
        )
        old = answer.format(n=10_000 + n, days=days, will="will")
        new = answer.format(n=10_000 + n, days=days, will="should" if rng.random() < reword else "will")
        new = (REFUSAL if rng.random() < refuse else new) + extra
        old_ms, new_ms = (round(900 * factor * rng.lognormvariate(0, 0.25)) for factor in (1, speed))
        context = Context(f"u{n}", {"kind": "user", "key": f"u{n}"})
        steps = _step(large, question, old, at, old_ms)
        primary = Run(f"{rng.getrandbits(128):032x}", "primary", config, "completed", at, old_ms, steps)
        primary = primary._replace(variation=large, context=context, shadows=(sampled,))
        if rng.random() < lose:
            yield primary, primary.shadow_run(sampled, rng.choice(["dropped", "dropped", "paused"]))
        else:
            steps = _step(mini, question, new, at, new_ms)
            yield primary, primary.shadow_run(sampled, "completed")._replace(steps=steps, duration_ms=new_ms)


def recorded(folder, count, **options):
    """The paths of two .agentlog files."""
    paths = folder / "baseline.agentlog", folder / "candidate.agentlog"
    for path, runs in zip(paths, zip(*traffic(count, **options), strict=True), strict=True):
        write_runs(
            path, (Run(run.id, "recorded", run.task_type, run.status, run.started_at, 0, run.steps) for run in runs)
        )
    return paths


def stored(path, count, **options):
    with Store(path) as store:
        store.write(run for pair in traffic(count, **options) for run in pair)
    return path
