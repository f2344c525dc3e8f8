"""The sentences of a document that state something."""

import re
from collections.abc import Iterator

from henchmen.checks.passages import sentences, unwrapped
from henchmen.checks.words import count_words

_NOT_PROSE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|^#{1,6} [^\n]*|<!--.*?(?:-->|\Z)", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"\s*(?:(?:[-*+>•]|\d{1,2}[.)])\s+)*")


def claims_in(text: str) -> Iterator[tuple[int, str]]:
    """Each with where it starts. Headings, code blocks, questions and fragments are left out."""
    prose = unwrapped(_NOT_PROSE.sub(lambda found: "\n" * len(found[0]), text))
    at = 0
    for sentence in sentences(prose):
        marker = _MARKER.match(sentence)
        skip = marker.end() if marker else 0
        claim = " ".join(sentence[skip:].split())
        is_stated = claim.endswith((".", "!", "。")) or any(map(str.isdigit, claim))
        worded = any(map(str.isalpha, claim)) and count_words(claim) >= (
            2 if is_stated or (marker and marker[0].strip()) else 5
        )
        if worded and not claim.endswith(("?", "？")) and (is_stated or not claim.endswith(":")):
            yield at + skip, claim
        at += len(sentence)
