import gc
import os
import warnings

from ldai.core.collector import collector_paused


def test_the_collector_is_on_again_however_two_pauses_interleave(monkeypatch):
    first, asks = collector_paused(), gc.isenabled
    first.__enter__()
    # The first pause ends just after the second has looked.
    monkeypatch.setattr(gc, "isenabled", lambda: (asks(), first.__exit__(None, None, None))[0])
    with collector_paused():
        pass
    assert asks()


def test_a_child_that_is_forked_during_a_pause_has_its_collector():
    with collector_paused(), warnings.catch_warnings(action="ignore"):
        if not (child := os.fork()):
            os._exit(gc.isenabled())
        assert not gc.isenabled()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
