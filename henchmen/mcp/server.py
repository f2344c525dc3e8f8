"""The tool table as an MCP server, on any transport."""

import json
from collections.abc import Callable
from typing import Any

import mcp.types as wire
import trio
from mcp.server import Server, ServerRequestContext

from henchmen import __version__
from henchmen.config.errors import MinionError
from henchmen.runtime import Runtime
from henchmen.supervisors.progress import Progress
from henchmen.tools import TOOLS

HEARTBEAT_S = 1.0
INSTRUCTIONS = (
    "These tools hand one bounded step to a small model, by default on this machine, and check its answer in code."
    " Use them for repetitive labelling, field extraction, summaries and claim checks, and for text that must stay"
    " private. They do not suit reasoning, arithmetic or general knowledge. A failure is an error that starts with a"
    " MINION_ code, never a guess; a confidence, where given, says how sure the model was. Pass sensitive=false only"
    " for public text: it allows cloud models. A first call may download a model, which goes on if the call times out."
)


class News:
    """Passes the runtime's news, such as a download's progress, to the calls that are waiting."""

    def __init__(self, also: Callable[[Progress], None]) -> None:
        self.listeners: set[Callable[[Progress], None]] = set()
        self._also = also

    def __call__(self, progress: Progress) -> None:
        for listener in (self._also, *self.listeners):
            listener(progress)


def build_server(runtime: Runtime, news: News) -> Server[Any]:
    async def list_tools(context: ServerRequestContext[Any], params: object) -> wire.ListToolsResult:
        hints = wire.ToolAnnotations(
            read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
        )
        listed = []
        for tool in TOOLS.values():
            takes, gives = tool.schemas()
            listed.append(
                wire.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=takes,
                    output_schema=gives,
                    annotations=hints,
                )
            )
        return wire.ListToolsResult(tools=listed)

    async def call_tool(context: ServerRequestContext[Any], params: wire.CallToolRequestParams) -> wire.CallToolResult:
        latest = Progress("Waiting for the model")

        def listen(progress: Progress) -> None:
            nonlocal latest
            latest = progress

        async def heartbeat() -> None:
            # MCP wants a number that only grows, and a call has several steps, so it counts seconds.
            started = trio.current_time()
            while True:
                await trio.sleep(HEARTBEAT_S)
                await context.session.report_progress(round(trio.current_time() - started, 1), None, str(latest))

        news.listeners.add(listen)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(heartbeat)
            try:
                result = (await runtime.call(params.name, params.arguments or {}, progress=listen)).to_json()
            except MinionError as error:
                return wire.CallToolResult(content=[wire.TextContent(text=str(error))], is_error=True)
            finally:
                news.listeners.discard(listen)
                nursery.cancel_scope.cancel()
        text = json.dumps(result, ensure_ascii=False)
        return wire.CallToolResult(content=[wire.TextContent(text=text)], structured_content=result)

    return Server(
        "minions", version=__version__, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
