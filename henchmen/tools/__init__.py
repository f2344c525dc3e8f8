"""The tool table. These modules import little until they run, so that `henchmen --help` is quick."""

from typing import Any

from henchmen.tools import (
    ask,
    batches,
    by_reference,
    check_claims,
    check_document,
    classify,
    classify_table,
    commit_message,
    extract,
    extract_table,
    find_sensitive,
    gemini_agent,
    grounded,
    job,
    local_agent,
    lookup,
    machine,
    read_redacted,
    route_task,
    same,
    scan_diff,
    score,
    summarize,
    tag,
    translate,
)
from henchmen.tools.tool import Tool

__all__ = [
    "CORE", "TOOLS", "ask", "batches", "by_reference", "check_claims", "check_document", "classify", "classify_table",
    "commit_message", "extract", "extract_table", "find_sensitive", "gemini_agent", "grounded", "job", "local_agent",
    "lookup", "machine", "read_redacted", "route_task", "same", "scan_diff", "score", "summarize", "tag", "translate",
]  # fmt: skip

_MODULES = (
    *(lookup, classify_table, extract_table, check_document, read_redacted, job),
    *(classify, extract, summarize, grounded, tag, same, score, check_claims, translate, ask, route_task),
    *(find_sensitive, scan_diff, commit_message, by_reference, batches, machine, local_agent, gemini_agent),
)
TOOLS: dict[str, Tool[..., Any]] = {
    tool.name: tool for module in _MODULES for tool in vars(module).values() if isinstance(tool, Tool)
}
CORE = (
    "lookup",
    "classify_table",
    "extract_table",
    "check_document",
    "read_redacted",
    "summarize_file",
    "scan_diff",
    "job",
)
