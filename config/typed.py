"""Turn outside data into typed values, with a message that a person can act on."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from henchmen.config.errors import MinionError

T = TypeVar("T")


def nearest(word: str, known: Iterable[str]) -> str:
    """A clause that names the valid word closest to a wrong one."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0)
    return f"the nearest valid one is '{close[0]}'" if close else "there are none"


def typed(data: object, kind: type[T], where: str, error: type[MinionError]) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as cause:
        problem, _, place = str(cause).partition(" - at `$")
        place = place.rstrip("`")
        found = _type_at(kind, place)
        if (unknown := re.search(r"unknown field `(.*)`", problem)) and isinstance(found, inspect.StructType):
            problem = f"unknown key '{unknown[1]}'; {nearest(unknown[1], (f.encode_name for f in found.fields))}"
        elif isinstance(found, inspect.LiteralType):
            problem += f"; use one of {', '.join(map(str, found.values))}"
        raise error(f"{where}{place}: {problem}".lstrip(".: ")) from None


def _type_at(kind: Any, place: str) -> inspect.Type | None:
    found: inspect.Type | None = inspect.type_info(kind)
    for step in place.split(".")[1:]:
        if not isinstance(found, inspect.StructType):
            return None
        found = next((field.type for field in found.fields if field.encode_name == step), None)
        if isinstance(found, inspect.UnionType):
            found = found.types[0]
    return found
