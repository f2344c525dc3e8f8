"""What a summary must be, given its source."""

from henchmen.checks.details import missing_details
from henchmen.checks.source import Source
from henchmen.checks.words import count_words
from henchmen.config.errors import Empty, Invented, TooLong

_MAX_LISTED = 12


def check_summary(summary: str, source: Source, max_words: int) -> None:
    if not any(map(str.isalnum, summary)):
        raise Empty("the summary is empty")
    # Models count loosely.
    if (count := count_words(summary)) > max_words + max(max_words // 10, 2):
        raise TooLong(f"the summary has {count} words, and the limit is {max_words}")
    if terms := missing_details(summary, source)[:_MAX_LISTED]:
        raise Invented(f"the summary has terms that the text does not: {', '.join(terms)}", terms)
