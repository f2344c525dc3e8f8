"""Where in a text each extracted value stands."""

from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate

from henchmen.checks.source import Source


def places(value: object, text: str, path: str = "") -> Iterator[tuple[str, int]]:
    """For each string and number in `value` that the text states, its path and the start of its first line."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from places(each, text, f"{path}.{name}".removeprefix("."))
    elif isinstance(value, list):
        for at, each in enumerate(value):
            yield from places(each, text, f"{path}[{at}]")
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        start = _start(value, text)
        if start is not None:
            yield path, start


def _start(value: str | float, text: str) -> int | None:
    """A value may be spelt otherwise, or run over several lines, so the lines that state it are narrowed down."""
    edges = [0, *accumulate(map(len, text.splitlines(keepends=True)))]

    def states(first: int, last: int) -> bool:
        source = Source(text[edges[first] : edges[last]])
        return source.has_string(value) if isinstance(value, str) else source.has_value(Decimal(str(value)))

    last = bisect_left(range(len(edges)), True, lo=1, key=lambda last: states(0, last))
    if last == len(edges):
        return None
    return edges[max(bisect_left(range(last), True, key=lambda first: not states(first, last)) - 1, 0)]
