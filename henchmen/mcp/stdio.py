"""MCP over stdin and stdout."""

import signal

from mcp.server.stdio import stdio_server

from henchmen.mcp.server import News, build_server
from henchmen.runtime import open_runtime
from henchmen.supervisors.progress import ProgressPrinter


async def serve(config: str | None) -> None:
    """Serve until stdin closes. Meanwhile the SDK points descriptors 0 and 1 away from the protocol."""
    # The SDK's read of stdin cannot be cancelled, so Ctrl-C ends the process outright, as SIGTERM does.
    # Nothing is lost: locks and child processes end with it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    news = News(ProgressPrinter())
    async with open_runtime(config, progress=news, reload=True) as runtime, stdio_server() as (reader, writer):
        server = build_server(runtime, news)
        await server.run(reader, writer, server.create_initialization_options())
