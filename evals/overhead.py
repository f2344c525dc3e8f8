"""Client CPU for each call against an instant server: Henchmen, instructor and a bare httpx request."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from statistics import median
from typing import Any, Literal

import anyio
import httpx
import trio

from henchmen.config.errors import BadInput
from henchmen.config.settings import Machine, Model, Settings
from henchmen.evals.instant_server import TEXT, instant_model
from henchmen.runtime import open_runtime

ROUNDS = 5
CALLS = 640
Job = Callable[[str], Awaitable[object]]
Client = Callable[[str], AbstractAsyncContextManager[dict[str, Job]]]


async def overhead() -> dict[str, Any]:
    """Milliseconds: the median of rounds in which the clients take turns."""
    rounds: dict[str, list[float]] = {}
    async with instant_model() as model:
        url = model.base_url
        for _ in range(ROUNDS):
            figures = await _measure("httpx", _bare, url) | await _measure("henchmen", _henchmen, url)
            # instructor gets the event loop that it is written for.
            figures |= await trio.to_thread.run_sync(asyncio.run, _measure("instructor", _instructor, url))
            for name, figure in figures.items():
                rounds.setdefault(name, []).append(figure)
    return {name: round(median(figures), 3) for name, figures in rounds.items()}


async def _measure(name: str, client: Client, url: str) -> dict[str, float]:
    async def calls(job: Job, worker: int, count: int) -> None:
        for number in range(count):
            await job(f"{TEXT} Reference {worker}-{count}-{number}.")  # no two alike, so no cache can answer

    figures = {}
    async with client(url) as jobs:
        for tool, job in jobs.items():
            await calls(job, 0, 20)
            for at_once in (1, 64):
                started = time.process_time()
                async with anyio.create_task_group() as workers:
                    for worker in range(at_once):
                        workers.start_soon(calls, job, worker, CALLS // at_once)
                figures[f"{name} {tool}, {at_once} at once"] = 1000 * (time.process_time() - started) / CALLS
    return figures


@asynccontextmanager
async def _bare(url: str) -> AsyncIterator[dict[str, Job]]:
    async def post(text: str) -> object:
        body = {"model": "instant", "messages": [{"role": "user", "content": text}]}
        return (await client.post(f"{url}/chat/completions", json=body)).json()

    async with httpx.AsyncClient(trust_env=False) as client:
        yield {"request": post}


@asynccontextmanager
async def _henchmen(url: str) -> AsyncIterator[dict[str, Job]]:
    fields = {"company": {"type": "string"}, "invoice": {"type": "integer"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    model = Model(backend="openai-compat", model="instant", base_url=url, parallel=64)
    with tempfile.TemporaryDirectory() as state:
        async with open_runtime(Settings(machine=Machine(state_dir=state), models={"instant": model})) as crew:
            yield {
                "classify": lambda text: crew.classify(text, ["billing", "shipping"]),
                "extract": lambda text: crew.extract(text, schema),
            }


@asynccontextmanager
async def _instructor(url: str) -> AsyncIterator[dict[str, Job]]:
    try:
        import instructor
        import openai
        from pydantic import BaseModel
    except ImportError:
        raise BadInput("this needs instructor: install Henchmen with its `peers` extra") from None

    class Label(BaseModel):
        label: Literal["billing", "shipping"]

    class Fields(BaseModel):
        company: str
        invoice: int

    def job(shape: type[BaseModel]) -> Job:
        return lambda text: client.create(
            model="instant", response_model=shape, messages=[{"role": "user", "content": text}]
        )

    async with openai.AsyncOpenAI(base_url=url, api_key="none") as connection:
        client = instructor.from_openai(connection, mode=instructor.Mode.JSON_SCHEMA)
        yield {"classify": job(Label), "extract": job(Fields)}
