"""FastAPI under uvicorn, with shadows in the same process.

LDAI_FLAGS=flags.yaml LDAI_DB=runs.db uvicorn fastapi_app:app
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

import ldai

client = ldai.AsyncClient()


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    yield
    # After SIGTERM, uvicorn ends the process with that signal and no exit hook runs. Shadows must finish here.
    await client.shutdown()


app = FastAPI(lifespan=lifespan)


@app.get("/ask")
async def ask(user: str, question: str) -> dict[str, str]:
    result = await client.config("support-bot", {"kind": "user", "key": user}).invoke(question)
    return {"answer": result.output, "variation": result.variation_key, "run": result.run_id}
