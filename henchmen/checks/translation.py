"""What a translation must be, given its source."""

from functools import cache

from henchmen.checks.details import missing_numbers
from henchmen.checks.numbers import find_numbers
from henchmen.checks.source import Source
from henchmen.checks.words import count_words
from henchmen.config.errors import BadInput, Empty, Invented, NotInSource, SchemaError

MIN_LETTERS_TO_IDENTIFY = 30
LIKELY_LANGUAGES = 3  # close relatives are often mistaken for each other
MAX_LENGTH_RATIO = 3


def language(given: str) -> tuple[str, str]:
    """The code and English name of a language, from either."""
    names = _names()
    key = given.strip().lower().replace("_", "-")
    code = next((code for code in (key, key.partition("-")[0]) if code in names), None)
    code = code or next((code for code, name in names.items() if name.lower() == key), None)
    if code is None:
        raise BadInput(f"'{given}' is not a known language; give a code such as sv, or a name in English")
    return code.partition("-")[0], names[code]


def check_translation(translation: str, source: Source, code: str, name: str) -> None:
    if not translation.strip():
        raise Empty("the translation is empty")
    written = Source(translation)
    if lost := _lacking(source.text, written):
        raise NotInSource(f"the translation lacks {len(lost)} of the text's numbers")
    # The text may spell out a small number, in a language whose words for them are not known here.
    if added := [term for term in _lacking(translation, source) if not (term.isdecimal() and int(term) <= 12)]:
        raise Invented(f"the translation has numbers that the text does not: {', '.join(added)}", added)
    shorter, longer = sorted((count_words(translation), count_words(source.text)))
    if longer > MAX_LENGTH_RATIO * shorter + 5:
        raise SchemaError("the translation is far from the length of the text")
    if sum(map(str.isalpha, translation)) >= MIN_LETTERS_TO_IDENTIFY:
        import py3langid

        ranked = [each for each, _ in py3langid.rank(translation)]
        if code in ranked[LIKELY_LANGUAGES:]:
            raise SchemaError(f"the reply is not in {name}")


def warm_up() -> None:
    """Load the language identifier, which takes a while. Blocking."""
    import py3langid

    py3langid.rank("-")


def _lacking(text: str, other: Source) -> list[str]:
    """The word for a million differs between languages, so the digits alone will do."""
    return [
        term
        for term in missing_numbers(text, other)
        if not any(other.has_value(value) for number in find_numbers(term) for value in number.values)
    ]


@cache
def _names() -> dict[str, str]:
    from babel import Locale

    return {code.lower().replace("_", "-"): name for code, name in Locale("en").languages.items()}
