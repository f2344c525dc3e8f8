"""classify and tag for many texts or files at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from henchmen.config.errors import BadInput, MinionError
from henchmen.tools import classify, tag
from henchmen.tools.tool import Arguments, Hint, InlineArguments, Result, Tool

if TYPE_CHECKING:
    from henchmen.tools.call import Call
    from henchmen.tools.errand import Errand

MAX_ITEMS = 1000
MAX_FOLDER_CHARS = 50_000_000


class Item(Struct, frozen=True):
    id: Annotated[str, Meta(min_length=1)]
    text: str


Items = Annotated[list[Item], Meta(min_length=1, max_length=MAX_ITEMS, description="Texts, each with a unique id")]
Folder = Annotated[str, Meta(description="The folder to look in")]
Pattern = Annotated[str, Meta(description="A glob, such as **/*.md")]


class ClassifyBatchArguments(InlineArguments, frozen=True):
    items: Items
    labels: classify.Labels
    hint: Hint = ""
    descriptions: classify.Descriptions = None


class TagBatchArguments(InlineArguments, frozen=True):
    items: Items
    labels: classify.Labels
    max_labels: tag.MaxLabels = tag.DEFAULT_MAX_LABELS
    hint: Hint = ""


class ClassifyFilesArguments(Arguments, frozen=True):
    folder: Folder
    pattern: Pattern
    labels: classify.Labels
    hint: Hint = ""
    descriptions: classify.Descriptions = None


class TagFilesArguments(Arguments, frozen=True):
    folder: Folder
    pattern: Pattern
    labels: classify.Labels
    max_labels: tag.MaxLabels = tag.DEFAULT_MAX_LABELS
    hint: Hint = ""


class Row(Result, kw_only=True):
    """It has `label`, `labels` or `error`."""

    id: str
    label: str | None = None
    labels: list[str] | None = None
    confidence: float | None = None
    chunks: int | None = None
    removed: int | None = None
    error: dict[str, Any] | None = None


class Batch(Result, kw_only=True):
    results: list[Row]
    ok: int
    failed: int

    def alarm(self) -> Literal["incomplete"] | None:
        return "incomplete" if self.failed else None


async def _classify(errand: Errand, given: ClassifyBatchArguments | ClassifyFilesArguments) -> Batch:
    classify.check_labels(given.labels, given.descriptions or {})
    rest = given.labels, given.hint, given.descriptions
    return await _batch(errand, given, lambda call, text: classify.run(call, classify.ClassifyArguments(text, *rest)))


async def _tag(errand: Errand, given: TagBatchArguments | TagFilesArguments) -> Batch:
    tag.check_arguments(given.labels, given.max_labels)
    rest = given.labels, given.max_labels, given.hint
    return await _batch(errand, given, lambda call, text: tag.run(call, tag.TagArguments(text, *rest)))


async def _batch(errand: Errand, given: Arguments, work: Callable[[Call, str], Awaitable[Result]]) -> Batch:
    from henchmen.config.roster import route_for

    texts = await _texts(errand, given)
    route_for(await errand.roster(), errand.route)  # a tool that no model serves fails as a whole
    rows = [
        Row(id=name, error=outcome.to_json()) if isinstance(outcome, MinionError) else Row(id=name, **asdict(outcome))
        for name, outcome in zip(texts, await errand.each(list(texts.values()), work), strict=True)
    ]
    failed = sum(row.error is not None for row in rows)
    return Batch(results=rows, ok=len(rows) - failed, failed=failed)


async def _texts(errand: Errand, given: Arguments) -> Mapping[str, str | MinionError]:
    from henchmen.sources.folders import matching
    from henchmen.tools.call import in_thread

    if isinstance(given, ClassifyBatchArguments | TagBatchArguments):
        ((commonest, count),) = Counter(item.id for item in given.items).most_common(1)
        if count > 1:
            raise BadInput(f"items has the id '{commonest}' more than once")
        return {item.id: item.text for item in given.items}
    assert isinstance(given, ClassifyFilesArguments | TagFilesArguments)
    texts: dict[str, str | MinionError] = {}
    size = 0
    for name, path in (await in_thread(matching, given.folder, given.pattern, errand.machine, MAX_ITEMS)).items():
        try:
            texts[name] = text = await errand.read(path)
            size += len(text)
        except BadInput as error:
            texts[name] = error
        if size > MAX_FOLDER_CHARS:
            raise BadInput(f"the files hold more than {MAX_FOLDER_CHARS:,} characters; use classify_table")
    return texts


def _show(batch: Batch) -> str:
    def said(row: Row) -> str:
        return f"{row.error['code']}: {row.error['message']}" if row.error else row.label or ", ".join(row.labels or ())

    return "\n".join(f"{row.id}\t{said(row)}" for row in batch.results)


CLASSIFY_BATCH = Tool(
    name="classify_batch",
    description="classify for many texts. Rows keep their order, and each has its label or its error.",
    arguments=ClassifyBatchArguments,
    result=Batch,
    run=_classify,
    route="classify",
    show=_show,
)
TAG_BATCH = Tool(
    name="tag_batch",
    description="tag for many texts.",
    arguments=TagBatchArguments,
    result=Batch,
    run=_tag,
    route="tag",
    show=_show,
)
CLASSIFY_FILES = Tool(
    name="classify_files",
    description="classify for each file in a folder that matches a glob.",
    arguments=ClassifyFilesArguments,
    result=Batch,
    run=_classify,
    route="classify",
    show=_show,
)
TAG_FILES = Tool(
    name="tag_files",
    description="tag for each file in a folder that matches a glob.",
    arguments=TagFilesArguments,
    result=Batch,
    run=_tag,
    route="tag",
    show=_show,
)
