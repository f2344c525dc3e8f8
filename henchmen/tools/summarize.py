"""Summarize a text without adding to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta

from henchmen.actors.questions import DATA_RULE, Frame, Writing
from henchmen.config.errors import InputTooLong, Invented, SchemaError
from henchmen.tools.tool import Arguments, Result, Tool

if TYPE_CHECKING:
    from henchmen.checks.source import Source
    from henchmen.tools.call import Call

NOTE_WORDS = 80  # for each part of a long text
_SYSTEM = (
    "You summarize the text in <data> tags, in its own language. Use only names, numbers and dates that it gives."
    f' Reply with JSON: {{"summary": "..."}}. {DATA_RULE}'
)
_SCHEMA = msgspec.json.encode(
    {
        "type": "object",
        "properties": {"summary": {"type": "string"}},
        "required": ["summary"],
        "additionalProperties": False,
    }
)


class SummarizeArguments(Arguments, frozen=True):
    text: Annotated[str, Meta(description="The text to summarize")]
    max_words: Annotated[int, Meta(ge=5, le=1000, description="The most words that the summary may have")] = 100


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
    def read(answer: object) -> str:
        summary = answer.get("summary") if isinstance(answer, dict) else None
        if not isinstance(summary, str):
            raise SchemaError('the reply is not a JSON object with a "summary" string')
        return check(summary.strip())

    # Small models can count sentences, but not words.
    count = max(max_words // 30, 1)
    length = f"{count} sentences" if count > 1 else "one sentence" if max_words >= 25 else "one very short sentence"
    frame = Frame(_SYSTEM, ("<data>", f"</data>\nSummarize that in {length}, {max_words} words at most."))
    writing = Writing(frame=frame, texts=(text,), schema=_SCHEMA, max_tokens=48 + 4 * max_words, check=read)
    try:
        return await call.route.write(writing)
    except Invented as error:
        summary = await call.route.write(writing, f" Leave out these, which the text lacks: {', '.join(error.terms)}.")
        call.route.trace.retry_repaired = True
        call.route.trace.check_failures.append(error.code)
        return summary


TOOL = Tool(
    name="summarize",
    description="Summarize a text of any length. Every number, date and name in the summary must occur in the text.",
    arguments=SummarizeArguments,
    result=Summary,
    run=run,
    show=lambda result: result.summary,
)
