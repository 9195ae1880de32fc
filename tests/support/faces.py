"""Serves one request through any of the client's interfaces."""

import anyio
import pytest

USER = {"kind": "user", "key": "u1"}
FACES = ("invoke", "stream", "asyncio", "asyncio-stream", "trio", "trio-stream")

every_face = pytest.mark.parametrize("face", FACES)


def serve(sandbox, face, *args, key="bot", client=None, config=None, **kwargs):
    """The result, once its background work has ended. `client` and `config` hold the options of each."""
    client, config = client or {}, config or {}
    if face in ("invoke", "stream"):
        bound = sandbox.client(**client).config(key, USER, **config)
        try:
            return bound.invoke(*args, **kwargs) if face == "invoke" else list(bound.stream(*args, **kwargs))[-1].result
        finally:
            sandbox.wait()

    async def main():
        async with sandbox.async_client(**client) as made:
            bound = made.config(key, USER, **config)
            if not face.endswith("stream"):
                return await bound.invoke(*args, **kwargs)
            return [event async for event in bound.stream(*args, **kwargs)][-1].result

    return anyio.run(main, backend=face.partition("-")[0])


def names(events):
    return [event.name.removeprefix("$ld:ai:") for event in events]


def fates(client, kind="shadows"):
    """The counts that are not zero."""
    return {fate: count for fate, count in getattr(client.stats(), kind).items() if count}
