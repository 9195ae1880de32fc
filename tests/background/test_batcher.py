import threading

from ldai.background.batcher import Batcher
from ldai.background.lifecycle import Deadline


def test_items_arrive_once_in_order_and_in_bounded_batches():
    batches = []
    batcher = Batcher("test", batches.append, capacity=10_000, batch=64)
    for item in range(1_000):
        batcher.add(item)
    assert batcher.close(Deadline(60))
    assert [item for batch in batches for item in batch] == list(range(1_000))
    assert max(map(len, batches)) <= 64


def test_whatever_is_not_handled_is_counted(release):
    entered, handled = threading.Event(), []

    def handle(items):
        entered.set()
        release.wait()
        if items == ["bad"]:
            raise OSError
        handled.extend(items)

    batcher = Batcher("test", handle, capacity=3)
    batcher.add("bad")
    assert entered.wait(60)
    assert [batcher.add(item) for item in range(5)] == [True, True, True, False, False]
    release.set()
    assert batcher.close(Deadline(60))
    assert not batcher.add("late")
    assert (handled, batcher.dropped) == ([0, 1, 2], 4)
