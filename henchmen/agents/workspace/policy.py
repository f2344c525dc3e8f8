"""Decide what each tool may do. A tool that is denied is never shown to the model."""

import difflib
from collections.abc import Sequence

from henchmen.config.errors import BadConfig
from henchmen.config.settings import Agent

READS = ("list_files", "read_file", "search_text")
WRITES = ("write_file", "edit_files")
_STRICTNESS = ("ask", "preview", "deny")


def mcp_name(server: str, tool: str) -> str:
    return f"mcp_{server}_{tool}".replace(".", "_")


def compiled(agent: Agent, hosts: Sequence[str], *, read_only: bool, dry_run: bool) -> dict[str, str]:
    """Each tool's rule. `hosts` are the names of a host app's read tools."""
    reads = [*READS, *hosts, *(mcp_name(server.name, tool) for server in agent.mcp for tool in server.allow_tools)]
    if len({*reads, *WRITES, "_finish"}) < len(reads) + len(WRITES) + 1:
        raise BadConfig("two of the agent's tools have one name")
    given: dict[str, str] = {**agent.policy, **dict.fromkeys(agent.disabled_tools, "deny")}
    for name, rule in given.items():
        # An unknown name may be a tool of some other host. One this close is a slip, which would leave a tool open.
        if name not in (*reads, *WRITES) and (close := difflib.get_close_matches(name, [*reads, *WRITES], 1, 0.85)):
            raise BadConfig(f"agent.policy: unknown tool '{name}'; the nearest valid one is '{close[0]}'")
        if rule not in (allowed := _STRICTNESS if name in WRITES else ("allow", "deny")):
            raise BadConfig(f"agent.policy.{name} must be one of {', '.join(allowed)}")
    floor = "deny" if read_only else "preview" if dry_run else "ask"
    overall = "ask" if agent.write_policy == "confirm" else agent.write_policy
    writes = {name: max(floor, overall, given.get(name, "ask"), key=_STRICTNESS.index) for name in WRITES}
    return {name: given.get(name, "allow") for name in reads} | writes
