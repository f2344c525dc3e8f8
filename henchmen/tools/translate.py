"""Translate a text, keeping its numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from henchmen.actors.questions import DATA_RULE, Frame, Writing
from henchmen.actors.tokens import estimate_tokens
from henchmen.tools.tool import Hint, InlineArguments, Result, Tool, object_schema, one_call, reply_as, with_hint

if TYPE_CHECKING:
    from henchmen.tools.call import Call

PART_CHARS = 800  # over more, small models skip sentences
_SCHEMA = object_schema(translation={"type": "string"})


class TranslateArguments(InlineArguments, frozen=True):
    text: Annotated[str, Meta(max_length=6000, description="The text to translate, in any language")]
    target: Annotated[str, Meta(max_length=50, description="A language's code or English name")] = "en"
    hint: Hint = ""


class Translation(Result, kw_only=True):
    translation: str


class _Reply(Struct):
    translation: str


async def run(call: Call, given: TranslateArguments) -> Translation:
    from henchmen.checks import translation
    from henchmen.checks.passages import parts
    from henchmen.checks.source import Source
    from henchmen.tools.call import in_thread

    code, name = await in_thread(translation.language, given.target)
    await in_thread(translation.warm_up)
    system = (
        f"Translate the text in <data> tags into {name}, all of it. Keep every number in digits, as it is."
        f' Reply with JSON: {{"translation": "..."}}. {DATA_RULE}'
    )
    frame = Frame(with_hint(system, given.hint), ("<data>", f"</data>\nTranslate that into {name}."))

    async def write(part: str) -> str:
        text = part.strip()

        def check(answer: object) -> str:
            written = reply_as(answer, _Reply).translation.strip()
            translation.check_translation(written, Source(text), code, name)
            return written

        # Another script may take a token for each byte.
        cap = 64 + max(4 * estimate_tokens(text), 2 * len(text))
        writing = Writing(frame=frame, texts=(text,), schema=_SCHEMA, max_tokens=cap, check=check)
        return await call.write_twice(writing) + part[len(part.rstrip()) :]

    return Translation(translation="".join(await call.in_pieces(parts(given.text, PART_CHARS), write)).strip())


TOOL = Tool(
    name="translate",
    description="Translate a text. The translation must have the same numbers, and be in the target language.",
    arguments=TranslateArguments,
    result=Translation,
    run=one_call(run),
    route="translate",
    show=lambda result: result.translation,
    text_field="text",
)
