"""The arguments and the result that the table tools share."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from henchmen.tools.tool import Hint, MaskedArguments, Result

Rows = Annotated[str, Meta(description="A CSV, TSV, JSON Lines or xlsx file, or a folder or glob of documents")]
Column = Annotated[str, Meta(description="The column to read; by default, whole rows or documents")]
Out = Annotated[str, Meta(description="A new .csv, .tsv, .jsonl or .xlsx file; by default, beside the source")]


class TableOptions(MaskedArguments, frozen=True, kw_only=True):
    hint: Hint = ""
    sheet: Annotated[str, Meta(description="Of an xlsx file")] = ""
    encoding: Annotated[str, Meta(description="If its guess is wrong")] = ""


class Flagged(Struct, kw_only=True, omit_defaults=True):
    where: str
    text: str | None = None
    doubt: str | None = None
    error: dict[str, Any] | None = None


class TableResult(Result, kw_only=True):
    """`flagged` has the first few doubtful and failed rows. `reused` counts answers that were kept from before."""

    out: str
    rows: int
    ok: int
    failed: int
    doubtful: int
    flagged: list[Flagged]
    labels: dict[str, int] | None = None
    answered_by: dict[str, int] | None = None
    note: str | None = None
    cascade: dict[str, Any] | None = None
    reused: int | None = None
    encoding: str | None = None
    header_line: int | None = None

    def alarm(self) -> Literal["incomplete"] | None:
        return "incomplete" if self.failed else None


def show(result: TableResult) -> str:
    lines = [f"Wrote {result.rows:,} rows to {result.out}: {result.doubtful:,} doubtful, {result.failed:,} failed."]
    for counts in (result.labels, result.answered_by):
        lines += [", ".join(f"{name} {count:,}" for name, count in counts.items())] if counts else []
    lines += filter(None, (result.note, result.encoding and f"The source was read as {result.encoding}."))
    lines += [f"The header was taken to be on line {result.header_line}."] * bool(result.header_line)
    for row in result.flagged:
        lines.append(f"{row.where}: " + (row.error["message"] if row.error else f"{row.doubt}: {row.text}"))
    return "\n".join(lines)
