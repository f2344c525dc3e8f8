"""PydanticAI with the workspace agent's tools, instructions and limits, on the event loop that it is written for."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import trio
from typing_extensions import TypedDict

from henchmen.agents.toolset import Refusal
from henchmen.agents.workspace import prompt
from henchmen.agents.workspace.editing import Editor
from henchmen.agents.workspace.folder import Folder
from henchmen.config.errors import BadConfig, BadInput
from henchmen.config.settings import Model, Settings
from henchmen.evals.agent_tasks import Attempt, Task

os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
try:
    import openai
    import pydantic_ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
except ImportError:
    raise BadInput("this needs PydanticAI: install Henchmen with its `peers` extra") from None


class Edit(TypedDict):
    path: str
    old_text: str
    new_text: str


async def attempt(settings: Settings, model: Model, task: Task, workspace: Path) -> Attempt:
    async def run() -> Attempt:
        made, limits = Attempt(), settings.agent
        most = pydantic_ai.UsageLimits(request_limit=limits.request_limit, tool_calls_limit=limits.tool_calls_limit)
        async with _client(model) as client:
            with pydantic_ai.capture_run_messages() as messages:
                try:
                    agent = _agent(settings, model, client, workspace, made)
                    made.response = (await agent.run(task.prompt, usage_limits=most)).output
                except pydantic_ai.AgentRunError as error:
                    made.error = str(error)
        made.tokens = sum(each.usage.total_tokens for each in messages if each.kind == "response")
        made.malformed = sum(part.part_kind == "retry-prompt" for each in messages for part in each.parts)
        return made

    return await trio.to_thread.run_sync(asyncio.run, run())


async def cpu_seconds(settings: Settings, model: Model, workspace: Path, runs: int) -> float:
    async def run() -> float:
        async with _client(model) as client:
            await (agent := _agent(settings, model, client, workspace, Attempt())).run("Read the files.")
            started = time.process_time()
            for _ in range(runs):
                await agent.run("Read the files.")
            return time.process_time() - started

    return await trio.to_thread.run_sync(asyncio.run, run())


def _client(model: Model) -> Any:
    if model.backend == "builtin" or model.key_env:
        raise BadConfig("the peer needs a chat server without a key")
    return openai.AsyncOpenAI(base_url=f"{model.base_url.removesuffix('/v1')}/v1", api_key="none", max_retries=0)


def _agent(settings: Settings, model: Model, client: Any, workspace: Path, made: Attempt) -> Any:
    folder = Folder(settings, str(workspace), [])

    def write_file(path: str, content: str) -> str:
        (file := folder.resolve(path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode())
        return f"Done: {path} changed."

    def edit_files(edits: list[Edit]) -> str:
        for edit in edits:
            text = folder.load(file := folder.resolve(edit["path"]))[0]
            file.write_bytes(text.edited(edit["old_text"], edit["new_text"]).encoded())
        return f"Done: {', '.join(edit['path'] for edit in edits)} changed."

    write_file.__doc__, edit_files.__doc__ = Editor.write_file.__doc__, Editor.edit_files.__doc__
    tools = folder.list_files, folder.read_file, folder.search_text, write_file, edit_files
    provider = (OllamaProvider if model.backend == "ollama" else OpenAIProvider)(openai_client=client)
    return pydantic_ai.Agent(
        OpenAIChatModel(model.model, provider=provider),
        instructions=prompt.INSTRUCTIONS,
        tools=list(map(partial(_noted, made), tools)),
        retries=2,
        model_settings={"temperature": settings.agent.temperature, "max_tokens": settings.agent.max_output_tokens},
    )


def _noted(made: Attempt, tool: Callable[..., str]) -> Callable[..., str]:
    @wraps(tool)
    def run(*args: object, **kwargs: object) -> str:
        try:
            status, result = "ok", tool(*args, **kwargs)
        except (Refusal, OSError) as refusal:
            status, result = "error", str(refusal)
        made.calls.append((tool.__name__, status))
        return result

    return run
