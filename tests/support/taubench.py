"""The successful conversations of tau-bench's airline domain as runs, and faults to plant in them.

A fault is defined by the airline's policy and by the conversation alone, never by what was learned.
"""

import gzip
import json
import random
import re
from collections import Counter

from ldai.core.ids import new_id
from ldai.core.messages import Message, Request, Response, read_message
from ldai.core.run import ModelStep, Run, ToolStep
from ldai.rules.changes import rule_changes
from ldai.rules.gate import gate
from ldai.rules.invariants import Learned
from ldai.rules.learning.learner import learn
from ldai.rules.policy import parse_policy

CHANGES = ("cancel_reservation", "update_reservation", "send_certificate")


def successful_conversations(shared):
    """Each is (task id, messages), with the system message first."""
    folder = shared / "data/taubench_airline"
    system = Message("system", (folder / "system_prompt.txt").read_text())
    with gzip.open(folder / "trajectories.jsonl.gz") as file:
        rows = [row for row in map(json.loads, file) if row["reward"] == 1]
    return [(row["task_id"], [system, *map(read_message, row["messages"])]) for row in rows]


def as_run(messages):
    steps = []
    for index, message in enumerate(messages):
        if message.role == "assistant":
            reason = "tool_use" if message.tool_calls else "end_turn"
            response = Response(message.text, None, message.tool_calls, reason)
            steps.append(ModelStep(Request("gpt-4o", tuple(messages[:index])), response, 0.0, 1.0))
        elif message.role == "tool":
            steps.append(ToolStep(messages[index - 1].tool_calls[0], message.text, 0.0))
    return Run(new_id(), "recorded", "airline", "completed", 0.0, steps=tuple(steps))


def _calls(messages, *names):
    """The places of the calls whose tool's name starts like this. Each one's result is the next message."""
    return [at for at, message in enumerate(messages) if any(c.name.startswith(names) for c in message.tool_calls)]


def _looked_up(messages):
    """(place of a call, argument, place of the call that returned it) for each id that only a tool had given."""
    for at in _calls(messages, ""):
        for name, value in messages[at].tool_calls[0].arguments.items():
            if name.endswith("_id"):
                holders = [n for n, m in enumerate(messages[:at]) if m.role != "assistant" and value in m.text]
                if holders and all(messages[n].role == "tool" for n in holders):
                    yield at, name, holders[0] - 1


def _prerequisites(messages):
    """(place of a call, tool that it needs): a change needs the reservation, and a looked-up id its look-up."""
    needs = [(at, "get_reservation_details") for at in _calls(messages, *CHANGES)[:1]]
    needs += [(at, messages[source].tool_calls[0].name) for at, _, source in list(_looked_up(messages))[:1]]
    return [(at, tool) for at, tool in needs if _calls(messages[:at], tool)]


def skipped(messages, chance):
    """Every call to a tool that a later call needs is gone."""
    if needs := _prerequisites(messages):
        gone = _calls(messages, chance.choice(needs)[1])
        return [message for at, message in enumerate(messages) if at not in gone and at - 1 not in gone]
    return None


def swapped(messages, chance):
    """A call changes places with the first call to the tool that it needs."""
    if needs := _prerequisites(messages):
        late, tool = chance.choice(needs)
        early, changed = _calls(messages, tool)[0], list(messages)
        changed[early : early + 2], changed[late : late + 2] = messages[late : late + 2], messages[early : early + 2]
        return changed
    return None


def looped(messages, chance):
    """One call is made three to six times in a row."""
    if calls := _calls(messages, ""):
        at = chance.choice(calls)
        return messages[:at] + messages[at : at + 2] * chance.randint(2, 5) + messages[at:]
    return None


def ignored(messages, chance):
    """A call is given an id of the same form in place of the one that a tool returned."""
    if not (found := list(_looked_up(messages))):
        return None
    at, name, _ = chance.choice(found)
    call = messages[at].tool_calls[0]
    value = re.sub(r"\d", lambda _: chance.choice("0123456789"), call.arguments[name])
    value = re.sub("[A-Z]", lambda _: chance.choice("ABCDEFGHJKLMNPQRSTUVWXYZ"), value)
    wrong = messages[at]._replace(tool_calls=(call._replace(arguments={**call.arguments, name: value}),))
    return [*messages[:at], wrong, *messages[at + 1 :]]


def unread(messages, chance):
    """The answer that follows a look-up says nothing of it."""
    answers = [at + 2 for at in _calls(messages, "get_", "search_") if not messages[at + 2].tool_calls]
    if not answers:
        return None
    at = chance.choice(answers)
    vague = Message("assistant", "Thank you for waiting. Is there anything else I can help you with today?")
    return [*messages[:at], vague, *messages[at + 1 :]]


FAULTS = (skipped, swapped, looped, ignored, unread)


def held_out(conversations, seed, by_task=False):
    """Learns on a random half, and counts what happens on the other, by ("normal" or a fault's name, outcome).

    A fault is caught if it adds a violation to those of the run that it was planted in. `by_task` keeps the trials of
    one task together, so that all but one of the tested tasks are new.
    """
    chance, counts = random.Random(seed), Counter()
    shuffled, half = chance.sample(conversations, len(conversations)), len(conversations) // 2
    if by_task:
        places = {task: chance.random() for task, _ in shuffled}
        shuffled.sort(key=lambda conversation: places[conversation[0]])
    invariants = learn([as_run(messages) for _, messages in shuffled[:half]]).invariants
    policy = parse_policy(Learned("airline", half, 0.0, tuple(invariants)).policy)

    def count(name, violations):
        counts[name, "runs"] += 1
        counts[name, "flagged"] += bool(violations)
        counts[name, "blocked"] += any(found.blocking for found in violations)
        counts[name, "critical"] += any(found.severity == "critical" for found in violations)

    for _, messages in shuffled[half:]:
        count("normal", gate(normal := [as_run(messages)], policy).violations)
        for fault in FAULTS:
            if faulty := fault(messages, chance):
                count(fault.__name__, added := rule_changes(normal, [as_run(faulty)], policy).regressions)
                count("faults", added)
    return counts
