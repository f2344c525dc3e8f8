"""Pick the few labels that fit a text."""

from __future__ import annotations

import json
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from henchmen.actors.questions import DATA_RULE, Frame, Writing
from henchmen.actors.tokens import estimate_tokens
from henchmen.config.errors import BadInput, SchemaError
from henchmen.tools.classify import Labels, check_labels
from henchmen.tools.tool import Hint, InlineArguments, Result, Tool, object_schema, one_call, reply_as, with_hint

if TYPE_CHECKING:
    from henchmen.tools.call import Call

DEFAULT_MAX_LABELS = 3
_SYSTEM = (
    "List the tags that the text in <data> tags is clearly about, the best first, and no others."
    f' Reply with JSON: {{"labels": [...]}}. {DATA_RULE}'
)
_EXAMPLES = (
    ("music, money, garden, health", "Planted tulips, then saw the doctor about my back", ["garden", "health"]),
    ("family, legal, sports, weather", "Heavy rain is expected all weekend", ["weather"]),
)

MaxLabels = Annotated[int, Meta(ge=1, description="The most labels to give")]


class TagArguments(InlineArguments, frozen=True):
    text: Annotated[str, Meta(description="The text to tag")]
    labels: Labels
    max_labels: MaxLabels = DEFAULT_MAX_LABELS
    hint: Hint = ""


class Tags(Result, kw_only=True):
    labels: list[str]
    chunks: int | None = None


class _Reply(Struct):
    labels: list[str]


def check_arguments(labels: list[str], max_labels: int) -> None:
    check_labels(labels, {})
    if max_labels > max(len(labels), DEFAULT_MAX_LABELS):
        raise BadInput(f"max_labels is {max_labels}, but there are only {len(labels)} labels")


async def run(call: Call, given: TagArguments) -> Tags:
    check_arguments(given.labels, given.max_labels)
    most = min(given.max_labels, len(given.labels))
    frame, schema = _prompt(tuple(given.labels), most, given.hint)
    cap = 48 + most * (4 + 2 * estimate_tokens(max(given.labels, key=len)))

    def check(answer: object) -> list[str]:
        chosen = list(dict.fromkeys(reply_as(answer, _Reply).labels))
        if not set(chosen) <= set(given.labels):
            raise SchemaError("the reply has a label that was not offered")
        if len(chosen) > most:
            raise SchemaError(f"the reply has {len(chosen)} labels, and the limit is {most}")
        return chosen

    found = await call.in_parts(
        given.text,
        lambda text: call.route.write(Writing(frame=frame, texts=(text,), schema=schema, max_tokens=cap, check=check)),
    )
    # Among labels that as many parts chose, the first to appear leads.
    ranked = Counter(label for chosen in found for label in chosen).most_common(most)
    return Tags(labels=[label for label, _ in ranked], chunks=len(found) if len(found) > 1 else None)


@lru_cache(64)
def _prompt(labels: tuple[str, ...], most: int, hint: str) -> tuple[Frame, bytes]:
    def turn(listed: str, most: int, hint: str = "") -> tuple[str, str]:
        return with_hint(f"Tags (at most {most}): {listed}", hint) + "\n<data>", "</data>"

    examples = tuple((text.join(turn(tags, 3)), json.dumps({"labels": chosen})) for tags, text, chosen in _EXAMPLES)
    shape = {"type": "array", "items": {"type": "string", "enum": labels}, "maxItems": most}
    return Frame(_SYSTEM, turn(", ".join(labels), most, hint), examples), object_schema(labels=shape)


TOOL = Tool(
    name="tag",
    description="Pick up to max_labels of your labels for a text, or none.",
    arguments=TagArguments,
    result=Tags,
    run=one_call(run),
    route="tag",
    show=lambda result: "\n".join(result.labels),
    text_field="text",
)
