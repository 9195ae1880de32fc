"""The commands that use a store print the same on SQLite and on PostgreSQL."""

import json
import time

from ldai.core.run import Score
from ldai.store.database import Store
from tests.support.stored_runs import finished, served, shadow, user, variation


def answer(request):
    return "On its way."


def steady(text):
    """The JSON without the time of day, and without the last digits of sums, whose order may differ."""
    return json.loads(
        text,
        parse_float=lambda digits: round(float(digits), 9),
        object_hook=lambda fields: {
            name: value for name, value in fields.items() if name not in ("since", "learned_at")
        },
    )


def test_every_command_gives_the_same_result_on_both_databases(cli, postgres, tmp_path):
    items, exported = [], tmp_path / "runs.agentlog"
    for number in range(30):
        fields = {"id": f"p-{number:02}", "context": user(f"u{number}"), "shadows": (shadow(),)}
        primary = served(f"Order {number}?", at=time.time() - 999 + number, **fields)
        items += [primary, finished(primary, ""), Score(primary.id, "judge", "tone", 0.5, "Fine.", 1.0)]
    (candidate := tmp_path / "candidate.json").write_text(json.dumps(variation("small", "gpt-4o-mini").source))
    commands = [
        (["traces"], 0, "p-29"),
        (["inspect", "p-07"], 0, "Order 7?"),
        (["waterfall", "p-07"], 0, "shadow small"),
        (["cost", "--by", "config"], 0, "support/small"),
        (["report", "support"], 1, "reject"),
        (["pairs", "support"], 0, "On its way."),
        (["scan"], 0, "support"),
        (["eval", "learn", "support"], 0, "support"),
        (["eval", "show", "support"], 0, "support"),
        (["replay", candidate, "--handler", f"{__name__}:answer"], 0, "pairs"),
        (["export", "-o", exported], 0, "60"),
        (["forget", "u1"], 0, '"runs": 2'),
        (["import", exported], 0, "runs"),
        (["prune", "--older-than", "1m"], 0, '"runs": 60'),
    ]
    printed = []
    for target in (tmp_path / "runs.db", postgres.new_database()):
        with Store(target) as store:
            store.write(items)
        printed.append([])
        for command, code, words in commands:
            ran = cli(*command, "--db", target, "--json")
            assert (ran.code, words in ran.out) == (code, True), (command, ran)
            printed[-1].append(ran.out.replace(store.name, "STORE"))
    for (command, _, _), in_file, on_server in zip(commands, *printed, strict=True):
        assert steady(in_file) == steady(on_server), command
