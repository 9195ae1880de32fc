"""Forks, signals and sudden ends, each in a process of its own."""

import re
import signal
import sqlite3
import textwrap

import pytest

from ldai.store.database import Store
from tests.support.processes import python, until
from tests.support.serving import KEY, shadowed, stored, successes

PRELUDE = """
import json, os, signal, sys, threading, time, warnings
import ldai

signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background inherits an ignored one.
warnings.filterwarnings("ignore", ".*use of fork")  # Python says this of any process with threads.
release = threading.Event()

def handler(request):
    if request.model == "hangs":
        release.wait()
    return request.variation_key

client = ldai.Client(handlers={"*": handler})

def serve(text="Hi"):
    return client.config("support-bot", {"kind": "user", "key": "u1"}).invoke(text)

def say(value):
    os.write(1, json.dumps(value).encode() + b"\\n")
"""


@pytest.fixture
def start(ld, db):
    return lambda script: python(
        "-c", PRELUDE + textwrap.dedent(script), env={**ld.environment, "LDAI_DB": db}, talk=True
    )


FORKS = {
    "os.fork": "os.wait() if os.fork() else sys.exit(child())",
    "multiprocessing": "(process := multiprocessing.get_context('fork').Process(target=child)).start(); process.join()",
    "a daemon's two forks": "os.wait() if os.fork() else sys.exit(os.wait()[1] if os.fork() else child())",
}


@pytest.mark.parametrize("fork", FORKS)
def test_a_forked_child_sees_new_flags_and_each_event_is_sent_once(ld, db, start, fork):
    script = f"""
        import multiprocessing

        def child():
            runs = [serve().run_id]
            say("forked")
            while (result := serve()).output != "small":
                runs.append(result.run_id)
                time.sleep(0.02)
            say([*runs, result.run_id])

        unsent = [serve().run_id for _ in range(20)]
        {FORKS[fork]}
        say([*unsent, serve().run_id])
    """
    with start(script) as process:
        assert process.read() == "forked"
        ld.put(KEY, shadowed(serve="small"))
        runs = sorted(process.read() + process.read())
        assert (process.wait(60), process.log) == (0, "")
    assert successes(ld) == (runs, runs)
    assert stored(db) == {"primary completed": len(runs), "shadow completed": len(runs)}


def test_a_forked_child_counts_from_zero_and_holds_none_of_its_parents_events(ld, start):
    ld.answer(401, "events")
    script = """
        serve(), client.flush(30)
        # This client's events wait behind a delivery that hangs.
        refused, client = client, ldai.Client(handlers={"*": handler}, store=False)
        say(None), input()
        serve(), client.flush(1), serve()
        if os.fork():
            os.wait()
        first = refused.stats()
        say([first.shadows["completed"], first.events_dropped, client.stats().events_queued > 0])
        os._exit(0)
    """
    with start(script) as process:
        process.read()
        ld.slow("events")
        process.tell()
        assert [process.read(), process.read()] == [[0, 0, False], [1, 2, True]]


def test_a_child_forked_while_launchdarkly_hangs_serves_the_parents_flags(ld, start):
    with start("say(None), input(), os.fork() or say(serve().output), os._exit(0)") as process:
        process.read()
        ld.slow()
        process.tell()
        assert process.read() == "large"


def test_a_child_forked_while_another_thread_reads_a_flag_still_sees_new_flags(ld, start):
    script = """
        from ldclient.feature_store import InMemoryFeatureStore
        from ldclient.versioned_data_kind import FEATURES

        flags, reading = InMemoryFeatureStore(), threading.Event()
        client = ldai.Client(handlers={"*": handler}, ld_options={"feature_store": flags})
        read_for_ever = lambda _: (reading.set(), release.wait())
        threading.Thread(target=flags.get, args=(FEATURES, "support-bot", read_for_ever), daemon=True).start()
        reading.wait()
        if not os.fork():
            say(None)
            while input():
                say(serve().output)
        os.wait()
    """
    with start(script) as process:
        process.read()
        ld.put(KEY, shadowed(serve="small"))
        until(lambda: process.tell() or process.read() == "small", timeout=15)


def test_a_child_forked_while_a_shadow_loads_its_sdk_can_load_it_too(start, tmp_path):
    (tmp_path / "slow_sdk.py").write_text(
        "import __main__, time; __main__.loading.set(); time.sleep(0.5); READY = 'yes'"
    )
    script = f"""
        sys.path.append({str(tmp_path)!r})
        loading, parent = threading.Event(), os.getpid()

        def lazy(request):
            return __import__("slow_sdk").READY if request.is_shadow or os.getpid() != parent else "Hi"

        client = ldai.Client(handlers={{"*": lazy}}, store=False)
        serve(), loading.wait()
        if not os.fork():
            signal.alarm(30)
            say(serve().output), os._exit(0)
        os.wait()
    """
    with start(script) as process:
        assert process.read() == "yes"


def test_children_forked_all_through_a_shadows_first_call_to_the_openai_sdk_can_call_it(model, start):
    script = """
        import warnings
        from ldai.providers.openai import OpenAIHandler
        warnings.simplefilter("ignore", DeprecationWarning)
        sdk, parent = OpenAIHandler(), os.getpid()
        client = ldai.Client(handlers=lambda r: sdk(r) if r.is_shadow or os.getpid() != parent else "Hi", store=False)
        serve()
        while "openai" not in sys.modules:
            time.sleep(0.001)
        children = []
        while not children or (len(children) < 4 and not client.stats().shadows["completed"]):
            if not (child := os.fork()):
                signal.alarm(45)
                os._exit(serve().output != "gpt-4o")
            children.append(child)
        say([{os.waitpid(child, 0)[1] for child in children} == {0}, client.flush(30)])
    """
    with start(script) as process:
        assert process.read() == [True, True]


def test_forks_beside_busy_threads_inherit_no_held_lock(ld, db, start):
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def keep_serving():
            while not release.wait(0.0005):
                serve()

        serve(), client.flush()
        (busy := threading.Thread(target=keep_serving)).start()
        for _ in range(8):
            if not os.fork():
                import faulthandler
                faulthandler.dump_traceback_later(30, exit=True)
                run = serve().run_id
                say([run, bool(client.shutdown(20))])
                os._exit(0)
            os.wait()
        release.set()
    """
    with start(script) as process:
        children = [process.read() for _ in range(8)]
        assert process.wait(60) == 0
    assert [has_leftovers for _, has_leftovers in children] == [False] * 8, process.log
    primaries, _ = successes(ld)
    assert len(set(primaries)) == len(primaries) == stored(db)["primary completed"]
    assert {run for run, _ in children} <= set(primaries)


def test_a_script_that_serves_from_a_thread_pool_and_just_ends_loses_nothing(ld, db, start):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(4)
        for _ in range(50):
            pool.submit(lambda: time.sleep(0.01) or serve())
    """
    with start(script) as process:
        assert (process.wait(60), process.log) == (0, "")
    assert stored(db) == {"primary completed": 50, "shadow completed": 50}
    assert list(map(len, successes(ld))) == [50, 50]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_that_ends_the_program_lets_shadows_in_flight_finish(ld, db, start, number):
    ld.put(KEY, shadowed("hangs"))
    script = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            say([serve().run_id for _ in range(3)])
            time.sleep(60)
        finally:
            timer = threading.Timer(0.1, release.set)
            timer.daemon = True
            timer.start()
    """
    with start(script) as process:
        runs = sorted(process.read())
        process.end(number)
    assert "ldai" not in process.log
    assert successes(ld) == (runs, runs)
    assert stored(db) == {"primary completed": 3, "shadow completed": 3}


def test_a_second_ctrl_c_ends_the_wait_for_a_stuck_shadow_without_a_traceback(ld, db, start):
    ld.put(KEY, shadowed("hangs"))
    script = """
        import traceback

        def announce_the_drain():
            main = threading.main_thread().ident
            while "drain" not in [call.name for call in traceback.extract_stack(sys._current_frames()[main])]:
                time.sleep(0.01)
            say("draining")

        try:
            say(serve().run_id)
            time.sleep(60)
        except KeyboardInterrupt:
            threading.Thread(target=announce_the_drain, daemon=True).start()
    """
    with start(script) as process:
        process.read()
        until(lambda: stored(db))
        process.send_signal(signal.SIGINT)
        assert process.read() == "draining"
        assert process.end(signal.SIGINT) == 0
    assert "Traceback" not in process.log
    assert "1 shadows or judges were cancelled" in process.log
    assert stored(db) == {"primary completed": 1, "shadow cancelled": 1}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill -9", "unhandled SIGTERM"])
def test_after_a_sudden_end_each_stored_primary_still_has_a_shadow_on_record(ld, db, start, number):
    ld.put(KEY, shadowed("hangs"))
    with start("while True: serve(); time.sleep(0.001)") as process:
        until(lambda: stored(db).get("primary completed", 0) > 20)
        process.end(number)
    assert sqlite3.connect(db).execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with Store(db) as store:
        fates = [shadow.status for _, shadow in store.shadow_pairs()]
    assert len(fates) == stored(db)["primary completed"]
    assert set(fates) <= {"pending", "dropped"}


def test_a_full_disk_costs_runs_that_are_counted_and_no_request(ld, db, start):
    script = """
        import resource
        serve(), client.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        answers = {serve().output for _ in range(20)}
        client.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        say([*answers, client.stats().store_dropped, serve().output])
    """
    with start(script) as process:
        assert process.read() == ["large", 40, "large"]
        assert process.wait(60) == 0
    assert stored(db) == {"primary completed": 2, "shadow completed": 2}
    assert list(map(len, successes(ld))) == [22, 22]


def test_an_interpreter_that_refuses_new_threads_still_serves_and_accounts_for_its_work(ld, db, start):
    script = """
        def refuse(_):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        threading.Thread.start = refuse
        say(serve().output)
    """
    with start(script) as process:
        assert process.read() == "large"
        assert process.wait(60) == 0
    assert "Traceback" not in process.log
    assert stored(db) == {"primary completed": 1, "shadow dropped": 1}
    assert list(map(len, successes(ld))) == [1, 0]


BARE_ASYNCIO = """
    import asyncio

    async def main():
        config = client.config("support-bot", {"kind": "user", "key": "u1"})
        say([result.run_id for result in await asyncio.gather(*(config.invoke("Hi") for _ in range(6)))])

    def blocking(request):
        if request.is_shadow:
            release.wait()
        return "Hi"

    async def awaiting(request):
        if request.is_shadow:
            await asyncio.Event().wait()
        return "Hi"

    client = ldai.AsyncClient(handlers=HANDLERS, max_shadows=2)
    asyncio.run(main())
    (timer := threading.Timer(0.1, release.set)).daemon = True
    timer.start()
    say("ended")
"""


@pytest.mark.parametrize("handlers", ["{'*': blocking}", "None"], ids=["sync handler", "built-in provider"])
def test_a_bare_asyncio_run_loses_no_running_or_queued_shadow_and_no_event(ld, model, db, start, handlers):
    ld.put(KEY, shadowed("hangs"))
    with start(BARE_ASYNCIO.replace("HANDLERS", handlers)) as process:
        runs = sorted(process.read())
        assert process.read() == "ended"
        model.release.set()
        assert (process.wait(60), process.log) == (0, "")
    assert successes(ld) == (runs, runs)
    assert stored(db) == {"primary completed": 6, "shadow completed": 6}


def test_a_bare_asyncio_run_cancels_the_shadows_of_an_async_handler_with_one_warning(ld, db, start):
    with start(BARE_ASYNCIO.replace("HANDLERS", "{'*': awaiting}")) as process:
        runs = sorted(process.read())
        assert process.wait(60) == 0
    assert re.fullmatch(r"Background work was cancelled, .* `async with .*\n", process.log), process.log
    assert successes(ld) == (runs, [])
    assert ld.tracked("$ld:ai:generation:error") == []
    assert stored(db) == {"primary completed": 6, "shadow cancelled": 6}


def test_a_hung_shadow_and_a_hung_launchdarkly_do_not_hold_a_script_that_ends(ld, db, start):
    # Without the deadline at exit, either would hold it for an hour.
    ld.put(KEY, shadowed("hangs"))
    ld.slow("events")
    script = """
        from ldclient.config import HTTPConfig
        options = {"shadow_timeout_ms": 3_600_000, "ld_options": {"http": HTTPConfig(read_timeout=3600)}}
        client.shutdown()
        client = ldai.Client(handlers={"*": handler}, **options)
        serve()
    """
    with start(script) as process:
        assert process.wait(60) == 0
    assert "1 shadows or judges were cancelled, and some events may not have reached LaunchDarkly" in process.log
    assert stored(db) == {"primary completed": 1, "shadow cancelled": 1}


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_the_workers_of_a_pool_that_is_joined_lose_nothing(ld, db, tmp_path, method):
    (script := tmp_path / "pool.py").write_text(f"""{PRELUDE}
import multiprocessing

def answer(text):
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    return serve(text).output

if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        say(len(pool.map(answer, ["Hi"] * 20)))
        pool.close()
        pool.join()
""")
    with python(str(script), env={**ld.environment, "LDAI_DB": db}, talk=True) as process:
        assert (process.read(), process.wait(60), process.log) == (20, 0, "")
    assert stored(db) == {"primary completed": 20, "shadow completed": 20}
    assert [len(runs) for runs in successes(ld)] == [20, 20]
