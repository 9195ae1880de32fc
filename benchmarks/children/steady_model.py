"""An OpenAI-compatible server that answers after 200 ms, or never for the model `hangs`. It prints its URL.

It takes next to no CPU, so twice the load does not slow it, as it would not slow a provider.
"""

import asyncio
import contextlib
import json
import re

CHOICE = {"index": 0, "message": {"role": "assistant", "content": "On its way."}, "finish_reason": "stop"}
BODY = json.dumps({"model": "m", "choices": [CHOICE], "usage": {"prompt_tokens": 9, "completion_tokens": 4}})
REPLY = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}".encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
            if b'"hangs"' not in body:
                asyncio.get_running_loop().call_later(0.2, writer.write, REPLY)


async def main() -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


asyncio.run(main())
