import asyncio
import gc
import time

import anyio
import pytest

import ldai
from tests.support.faces import USER, fates, names

BEGUN = ["duration:total", "generation:success", "tokens:ttf"]


def test_a_stream_gives_chunks_and_then_the_result(sandbox):
    sandbox.script.answer("served", ["Hel", "", "lo", ldai.Response(usage=ldai.Usage(2, 1))])
    *chunks, done = sandbox.client().config("bot", USER).stream("Hi")
    assert [(chunk.type, chunk.text) for chunk in chunks] == [("chunk", "Hel"), ("chunk", "lo")]
    assert (done.type, done.result.output, done.result.usage.total) == ("done", "Hello", 3)
    assert names(sandbox.events())[-1] == "tokens:ttf"


def test_a_handler_that_cannot_stream_gives_one_chunk(sandbox):
    sandbox.script.answer("served", "Whole")
    assert [event.text for event in sandbox.client().config("bot", USER).stream() if event.type == "chunk"] == ["Whole"]


def test_a_slow_reader_is_not_counted_as_the_models_latency(sandbox):
    sandbox.script.answer("served", ["a", "b"])
    for event in sandbox.client().config("bot", USER).stream():
        if event.type == "chunk":
            time.sleep(0.05)
    assert event.result.run.duration_ms - event.result.run.latency_ms >= 100


@pytest.mark.parametrize("leave", ["close", "drop", "shutdown"])
def test_an_abandoned_stream_is_tracked_once_and_leaks_nothing(sandbox, leave):
    sandbox.script.answer("served", ["a", "b"], "next")
    client = sandbox.client()
    stream = client.config("bot", USER).stream("Hi")
    next(stream)
    if leave == "close":
        stream.close()
    elif leave == "drop":
        del stream
    else:
        client.shutdown()
        assert list(stream)[-1].result.output == "ab"
    assert names(sandbox.events()) == BEGUN
    assert client.config("bot", USER).invoke().output == "next"


def test_a_stream_that_fails_midway_is_one_error(sandbox):
    def cut(request):
        yield "a"
        raise ConnectionError

    with pytest.raises(ConnectionError):
        list(sandbox.client(handlers=cut).config("bot", USER).stream())
    assert names(sandbox.events()) == ["duration:total", "generation:error", "tokens:ttf"]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_cancelled_stream_is_tracked_once_and_its_handler_closed(sandbox, backend):
    closed = []

    async def endless(request):
        try:
            yield "a"
            await anyio.sleep_forever()
        finally:
            closed.append(True)

    async def main():
        async with sandbox.async_client(handlers=endless) as client:
            with anyio.CancelScope() as scope:
                async for _ in client.config("bot", USER).stream():
                    scope.cancel()
            assert scope.cancelled_caught

    anyio.run(main, backend=backend)
    assert (names(sandbox.events()), closed) == (BEGUN, [True])


def test_breaking_out_of_an_async_stream_is_tracked_once(sandbox):
    async def main():
        async with sandbox.async_client() as client:
            async for _ in client.config("bot", USER).stream():
                break
        gc.collect()

    sandbox.script.answer("served", ["a", "b"])
    asyncio.run(main())
    assert names(sandbox.events()) == BEGUN


def test_a_stream_that_is_never_read_calls_nothing(sandbox):
    sandbox.serve("bot", shadows={"small": {}})
    client = sandbox.client()
    client.config("bot", USER).stream("Hi").close()
    assert (sandbox.events(), sandbox.script.requests, fates(client)) == ([], [], {})


def test_an_async_stream_may_be_made_outside_its_loop(sandbox):
    async def read(stream):
        async with client:
            return [event async for event in stream][-1].result.output

    sandbox.serve("bot", shadows={"small": {}})
    client = sandbox.async_client()
    assert asyncio.run(read(client.config("bot", USER).stream())) == "An answer from served."
    assert fates(client) == {"completed": 1}
