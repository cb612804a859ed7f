"""A web application whose tasks wait for a person, and survive a restart. Run it with `uvicorn app:app`."""

import asyncio
import dataclasses
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import llm_do
from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from shop import find_order, refund

LOG = logging.getLogger("uvicorn.shop")
shop = llm_do.Client(".", tools=[find_order, refund])


async def finish(run_id: str) -> None:
    try:
        LOG.info("%s: %s", run_id, (await shop.resume(run_id)).output)
    except llm_do.Error as error:
        LOG.warning("%s: %s", run_id, error)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with shop:
        # A crash has cut these off, or they were answered while the application was down.
        finishing = asyncio.gather(*(finish(run.run_id) for run in await shop.due()))
        yield
    await finishing


app = FastAPI(lifespan=lifespan)


class Question(BaseModel):
    text: str


def streamed(run: llm_do.Run[str]) -> StreamingResponse:
    """A line of JSON for each step at any depth, and then one that says how the run has ended."""

    async def lines() -> AsyncIterator[object]:
        try:
            # A client that goes away stops only this stream. `async for event in run` would stop the run.
            async for event in run.watch():
                if event.type in ("tool_call", "tool_result"):
                    yield dataclasses.asdict(event)
            yield {"type": "answer", "text": (await run).output}
        except llm_do.Waiting as waiting:
            calls = [dataclasses.asdict(call) for call in waiting.calls]
            yield {"type": "waiting", "run_id": waiting.run_id, "calls": calls}
        except llm_do.Error as error:
            yield {"type": "error", "message": str(error)}

    texts = (f"{json.dumps(line)}\n" async for line in lines())
    return StreamingResponse(texts, media_type="application/x-ndjson")


@app.post("/questions")
async def ask(question: Question) -> StreamingResponse:
    return streamed(shop.start(question.text))


# A real application would check here who is asking, and pass that on as `user`.
@app.post("/runs/{run_id}/calls/{call}/approval")
async def approve(run_id: str, call: str) -> StreamingResponse:
    try:
        await shop.approve(run_id, call)
    except (llm_do.NoSuchRun, llm_do.Conflict) as error:
        raise HTTPException(409, str(error)) from None
    return streamed(shop.resume(run_id))
