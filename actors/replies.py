"""Find the JSON answer in a model's reply. Nothing here repairs or guesses."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from henchmen.actors.backends.base import Reply
from henchmen.config.errors import SchemaError

T = TypeVar("T")

MAX_REPLY_CHARS = 200_000
_MAX_FALSE_STARTS = 64
_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>", re.IGNORECASE)
_THINKING_END = re.compile(r"</(think|thinking|reasoning)>", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*["}]')


def _finite(spelling: str) -> float:
    if not math.isfinite(number := float(spelling)):
        raise ValueError("not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite, strict=False)


def read_answer(reply: Reply, check: Callable[[object], T], model: str) -> T:
    """The checked answer, or a SchemaError that names the model and carries its output."""
    try:
        return check(_value(reply))
    except SchemaError as error:
        error.args = (f"{model}: {error.message}",)
        error.output = reply.text[:MAX_REPLY_CHARS]
        raise


def _value(reply: Reply) -> object:
    text = reply.text.strip()
    if reply.cut:
        spent = " while still thinking" if not text and reply.thinking else ""
        raise SchemaError(f"the reply reached its token cap{spent}, so it is incomplete")
    if len(text) > MAX_REPLY_CHARS:
        raise SchemaError(f"the reply is over {MAX_REPLY_CHARS:,} characters")
    # Under a schema, some servers file the whole answer as reasoning.
    with suppress(ValueError, RecursionError):
        return _whole(_DECODER.decode(text or reply.thinking))
    if not text:
        raise SchemaError("the reply is empty")
    # Some templates open the block in the prompt, so only its end shows.
    end = _THINKING_END.search(text)
    if end is None and _THINKING.match(text):
        raise SchemaError("the reply never finished thinking")
    return _whole(_last_object(text[end.end() :] if end else text))


def _last_object(text: str) -> object:
    found, at, false_starts = None, 0, 0
    while (start := _OBJECT_START.search(text, at)) and false_starts < _MAX_FALSE_STARTS:
        try:
            found, at = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError) as broken:
            # A draft before a broken answer is not the answer, and nor is a piece inside one.
            found, at = None, max(getattr(broken, "pos", len(text)), start.end())
            false_starts += 1
    if found is None or false_starts == _MAX_FALSE_STARTS:
        raise SchemaError("the reply is not JSON")
    return found


def _whole(value: object) -> object:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except (UnicodeEncodeError, RecursionError):
        raise SchemaError("the reply holds half of a character, or is nested too deeply") from None
    return value
