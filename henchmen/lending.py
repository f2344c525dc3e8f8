"""Henchmen's own tools, such as lookup, as tools of an agent."""

import re
from typing import Any

import trio

from henchmen.agents.run import Run
from henchmen.agents.toolset import AgentTool, Json, Refusal, as_text, from_schema
from henchmen.config.errors import BadInput, NoQuorum, SchemaError
from henchmen.config.privacy_map import is_all_low
from henchmen.config.typed import nearest
from henchmen.records.replies import capped
from henchmen.runtime import Runtime
from henchmen.sources.corpus import is_on_disk
from henchmen.tools import TOOLS
from henchmen.tools.tool import Tool

_PATHS = ("path", "folder", "examples")


def tool_named(given: object) -> Tool[..., Any] | None:
    """For a tool's name, or its method of a runtime. None for any other function."""
    name = given if isinstance(given, str) else getattr(given, "henchmen_tool", None)
    if name is None:
        return None
    lendable = [each for each in TOOLS if each not in ("job", "local_agent", "gemini_agent")]
    if name not in lendable:
        raise ValueError(f"Henchmen has no tool '{name}' to lend; {nearest(name, lendable)}")
    return TOOLS[name]


def lent(tool: Tool[..., Any], runtime: Runtime) -> AgentTool:
    """It always runs on local models, and with secrets masked."""
    schema = tool.listed_arguments()
    properties = {
        name: shape for name, shape in schema["properties"].items() if name not in ("sensitive", "source_path")
    }

    async def run(current: Run, arguments: Json) -> str:
        machine, secrecy = (await runtime.desk()).settings.machine, current.secrecy
        for path in filter(None, (arguments.get(name) for name in (*_PATHS, tool.piped_field or ""))):
            if re.match(r"(?i)https?://", path) and path == arguments.get(tool.piped_field or ""):
                continue
            # A git range or a repository's folder can reach beyond the path that names it.
            whole = not secrecy.sensitive and await is_on_disk(path) and not tool.name.startswith(("scan_", "commit_"))
            folder = re.sub(r"[^/\\]*[*?\[].*", "", path, flags=re.DOTALL) or "."
            if not (whole and await trio.to_thread.run_sync(is_all_low, folder, machine.privacy_map)):
                secrecy.private = True
        try:
            result = await runtime.call(tool.name, arguments)
        except (BadInput, SchemaError, NoQuorum) as error:
            raise Refusal(str(error)) from None
        return as_text(await trio.to_thread.run_sync(capped, result.to_json(), machine))

    return from_schema(
        tool.name, tool.description, schema | {"properties": properties, "additionalProperties": False}, run
    )
