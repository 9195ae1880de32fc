import queue
import threading
from types import SimpleNamespace

import pytest

import ldai
from ldai.flags.event_costs import batch_wakeups
from tests.support.launchdarkly import StandIn, ai_flag, ai_variation


def test_a_flush_follows_every_earlier_event_of_its_thread():
    inbox, read, missed = queue.Queue(100_000), [], []
    batch_wakeups(inbox)

    def reader():
        while (message := inbox.get()).type != "stop":
            if message.type == "flush":
                message.done.set()
            else:
                read.append(message.number)

    def writer(first):
        for number in range(first, first + 600):
            inbox.put_nowait(SimpleNamespace(type="event", number=number))
            if number % 7 == 0:
                inbox.put(SimpleNamespace(type="flush", done=(done := threading.Event())))
                if not (done.wait(30) and number in read):
                    return missed.append(number)

    (reading := threading.Thread(target=reader, daemon=True)).start()
    writers = [threading.Thread(target=writer, args=(first,)) for first in range(0, 2_400, 600)]
    for thread in writers:
        thread.start()
    for thread in writers:
        thread.join()
    inbox.put(SimpleNamespace(type="stop"))
    reading.join(30)
    assert (missed, sorted(read)) == ([], list(range(2_400)))


def test_the_queue_stays_bounded():
    batch_wakeups(inbox := queue.Queue(2))
    for _ in range(2):
        inbox.put_nowait(SimpleNamespace(type="event"))
    with pytest.raises(queue.Full):
        inbox.put_nowait(SimpleNamespace(type="event"))


def test_each_event_carries_its_own_context_without_its_private_attributes():
    with StandIn({"bot": ai_flag("bot", {"large": ai_variation()})}) as ld:
        options = {**ld.options, "private_attributes": ["email"]}
        with ldai.Client(sdk_key="sdk-test", ld_options=options, handlers=lambda _: "Hello.") as client:
            contexts = [{"kind": "user", "key": "u1", "plan": f"p{n}", "email": "ada@example.com"} for n in range(5)]
            plans = {client.config("bot", each).invoke("Hi").run_id: each["plan"] for each in contexts}
        sent = [(event["data"]["runId"], event["context"]) for event in ld.tracked()]
    assert len(sent) == 10
    assert all(context["plan"] == plans[run] and "email" not in context for run, context in sent)
