"""The tool table. These modules import little until they run, so that `henchmen --help` is quick."""

from typing import Any

from henchmen.tools import classify, extract, grounded, summarize
from henchmen.tools.tool import Tool

TOOLS: dict[str, Tool[..., Any]] = {
    module.TOOL.name: module.TOOL for module in (classify, extract, summarize, grounded)
}
