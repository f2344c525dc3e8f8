"""classify for every row of a table or document of a folder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from henchmen.tools import classify
from henchmen.tools.table_results import Column, Out, Rows, TableOptions, TableResult, show
from henchmen.tools.tool import Tool

if TYPE_CHECKING:
    from henchmen.tools.errand import Errand


class ClassifyTableArguments(TableOptions, frozen=True):
    source: Rows
    column: Column = ""
    labels: Annotated[
        list[str], Meta(max_length=classify.MAX_LABELS, description="By default, those of the examples")
    ] = []  # noqa: RUF012 - msgspec gives each call its own list
    out: Out = ""
    examples: Annotated[str, Meta(description="A table with text and label columns, to learn from")] = ""
    agreement: Annotated[
        Annotated[float, Meta(ge=0.8, le=0.99)] | None,
        Meta(description="Let a fast classifier answer, while agreeing this often with the model"),
    ] = None
    descriptions: classify.Descriptions = None


async def run(errand: Errand, given: ClassifyTableArguments) -> TableResult:
    from henchmen.tools.labelling import label_table

    return await label_table(errand, given)


TOOL = Tool(
    name="classify_table",
    description="classify for each row or document, written to a file. Returns counts. Call again to resume.",
    arguments=ClassifyTableArguments,
    result=TableResult,
    run=run,
    route="classify",
    show=show,
    piped_field="source",
    long=True,
    read_only=False,
)
