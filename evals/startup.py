"""How long `henchmen --help` takes, and an MCP server from its spawn to its tool list."""

import sys
import time
from collections.abc import Awaitable, Callable
from statistics import median

import mcp
import trio

ROUNDS = 11
_EMPTY_SERVER = """
import mcp.types, trio
from mcp.server import Server
from mcp.server.stdio import stdio_server

async def list_tools(context, params):
    return mcp.types.ListToolsResult(tools=[])

async def main():
    server = Server("empty", on_list_tools=list_tools)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())

trio.run(main)
"""


async def startup() -> dict[str, float]:
    """Seconds: the median of rounds in which the three take turns."""
    measures: dict[str, Callable[[], Awaitable[float]]] = {
        "help_s": _help,
        "tools_list_s": lambda: _tool_list("-m", "henchmen", "serve"),
        "empty_server_s": lambda: _tool_list("-c", _EMPTY_SERVER),
    }
    rounds = [{name: await measure() for name, measure in measures.items()} for _ in range(ROUNDS)]
    figures = {name: round(median(each[name] for each in rounds), 3) for name in measures}
    return figures | {"times_empty_server": round(figures["tools_list_s"] / figures["empty_server_s"], 2)}


async def _help() -> float:
    started = time.perf_counter()
    await trio.run_process([sys.executable, "-P", "-m", "henchmen", "--help"], capture_stdout=True)
    return time.perf_counter() - started


async def _tool_list(*arguments: str) -> float:
    started = time.perf_counter()
    async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=["-P", *arguments])) as client:
        await client.list_tools()
        return time.perf_counter() - started
