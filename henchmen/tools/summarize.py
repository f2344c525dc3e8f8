"""Summarize a text without adding to it."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from henchmen.actors.questions import DATA_RULE, Frame, Writing
from henchmen.config.errors import InputTooLong, Invented, SchemaError, TooLong
from henchmen.tools.tool import InlineArguments, Result, Tool, object_schema, one_call

if TYPE_CHECKING:
    from henchmen.checks.source import Source
    from henchmen.tools.call import Call

NOTE_WORDS = 80  # for each part of a long text
HEADLINE_WORDS = 15
_SYSTEM = (
    "You summarize the text in <data> tags, in its own language. Use only names, numbers and dates that it gives."
    f' Reply with JSON: {{"summary": "..."}}. {DATA_RULE}'
)
_EXAMPLE = (
    "Hi all,\nThe lift in the east wing failed again on Tuesday. An engineer came that afternoon and found a worn"
    " cable. The part is on order, and he expects to fit it on 9 May. Until then please use the stairs or the west"
    " lift, and tell reception if a visitor needs help. Sorry for the trouble.\nPriya"
)
_SENTENCE = "Priya says the east wing lift is out of use until a worn cable is replaced on 9 May."
_HEADLINE = "East wing lift is out until 9 May."
_SCHEMA = object_schema(summary={"type": "string"})

MaxWords = Annotated[int, Meta(ge=5, le=1000, description="The most words in the summary")]


class SummarizeArguments(InlineArguments, frozen=True):
    text: Annotated[str, Meta(description="The text to summarize")]
    max_words: MaxWords = 100


class Summary(Result, kw_only=True):
    summary: str
    chunks: int | None = None


async def run(call: Call, given: SummarizeArguments) -> Summary:
    from henchmen.checks.source import Source
    from henchmen.checks.summary import check_summary

    source = Source(given.text)

    def check(summary: str) -> str:
        check_summary(summary, source, given.max_words)
        return summary

    text, chunks = given.text, None
    while True:
        try:
            return Summary(summary=await _write(call, text, given.max_words, check), chunks=chunks)
        except InputTooLong as error:
            notes = await call.split(
                text, error, lambda part: _write(call, part, NOTE_WORDS, _note_check(Source(part)))
            )
            shorter = "\n\n".join(notes)
            if len(shorter) > 0.8 * len(text):
                raise
            await call.compute(given.text, source.index)
            text, chunks = shorter, chunks or len(notes)


def _note_check(part: Source) -> Callable[[str], str]:
    """Only the final summary is held to a length, and a note's doubtful sentences can simply be left out."""
    from henchmen.checks.details import missing_details
    from henchmen.checks.passages import sentences
    from henchmen.checks.summary import check_summary

    def check(note: str) -> str:
        sound = "".join(sentence for sentence in sentences(note) if not missing_details(sentence, part))
        if not sound.strip():
            check_summary(note, part, len(note))
        return sound

    return check


async def _write(call: Call, text: str, max_words: int, check: Callable[[str], str]) -> str:
    """A draft that invents something, or runs over, gets one more try."""
    draft = ""

    def read(answer: object) -> str:
        nonlocal draft
        summary = answer.get("summary") if isinstance(answer, dict) else None
        if not isinstance(summary, str):
            raise SchemaError('the reply is not a JSON object with a "summary" string')
        draft = summary.strip()
        return check(draft)

    def writing(text: str, frame: Frame) -> Writing[str]:
        return Writing(frame=frame, texts=(text,), schema=_SCHEMA, max_tokens=96 + 4 * max_words, check=read)

    # Models overshoot, and pad a short text to reach a length, so they are asked for well under the limit.
    aim = max(min(max_words * 3 // 5, len(text) // 12), 3)
    first = writing(text, _frame(aim))

    def again(error: SchemaError) -> tuple[Writing[str], str] | None:
        if isinstance(error, Invented):
            return first, f" Leave out these, which the text lacks: {', '.join(error.terms)}."
        return (writing(draft, _frame(max(aim * 2 // 3, 3))), "") if isinstance(error, TooLong) else None

    return await call.write(first, again)


def _frame(aim: int) -> Frame:
    """Small models can count sentences, but not words, so the form is what holds them to a length."""

    def turn(aim: int) -> tuple[str, str]:
        form = "a headline" if aim < HEADLINE_WORDS else f"{aim // 20} sentences" if aim >= 40 else "one sentence"
        return "<data>", f"</data>\nGive the main point{'s' * (aim >= 40)} of that in {form} of about {aim} words."

    shown = _HEADLINE if aim < HEADLINE_WORDS else _SENTENCE
    example = _EXAMPLE.join(turn(len(shown.split()))), json.dumps({"summary": shown})
    return Frame(_SYSTEM, turn(aim), (example,))


TOOL = Tool(
    name="summarize",
    description="Summarize a text of any length. Every number, date and name in the summary must occur in the text.",
    arguments=SummarizeArguments,
    result=Summary,
    run=one_call(run),
    route="summarize",
    text_field="text",
    show=lambda result: result.summary,
)
