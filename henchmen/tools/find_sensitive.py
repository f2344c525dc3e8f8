"""Find secrets and personal data: by rule where there is one, and names and addresses by a model."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from henchmen.actors.questions import DATA_RULE, Frame, Writing
from henchmen.actors.tokens import estimate_tokens
from henchmen.checks.secrets import Hit, Kind
from henchmen.config.errors import NotInSource
from henchmen.tools.tool import InlineArguments, Result, Tool, object_schema, reply_as

if TYPE_CHECKING:
    from henchmen.tools.call import Call
    from henchmen.tools.errand import Errand

PART_CHARS = 3000
_FRAME = Frame(
    "Copy the names of people, and the street addresses, from the text in <data> tags. Firms, products, places and"
    f' words of code are neither. Reply with JSON: {{"names": [...], "addresses": [...]}}. {DATA_RULE}',
    ("<data>", "</data>"),
    (
        (
            "<data>Ask Ines to send Mr Adeyemi's keys to 14 Mill Lane, Leeds.</data>",
            '{"names": ["Ines", "Adeyemi"], "addresses": ["14 Mill Lane, Leeds"]}',
        ),
        ("<data>def load_user(user_id):\n    return Cache.get(user_id)</data>", '{"names": [], "addresses": []}'),
        ("<data>lol did you see what dario wrote on Facebook</data>", '{"names": ["dario"], "addresses": []}'),
        ("<data>I think the new Toyota sells well in Spain .</data>", '{"names": [], "addresses": []}'),
    ),
)
_STRINGS = {"type": "array", "items": {"type": "string"}}
_SCHEMA = object_schema(names=_STRINGS, addresses=_STRINGS)

RulesOnly = Annotated[bool, Meta(description="Skip the model, and so names and addresses")]


class FindSensitiveArguments(InlineArguments, frozen=True):
    text: Annotated[str, Meta(description="The text to search")]
    rules_only: RulesOnly = False


class Span(Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str
    kind: Kind
    by: Literal["rule", "model"]
    where: str | None = None
    commit: str | None = None


class Findings(Result, kw_only=True):
    found: bool
    spans: list[Span]


class People(Result, kw_only=True):
    hits: list[Hit]


class _Reply(Struct):
    names: list[str]
    addresses: list[str]


async def find_people(call: Call, text: str) -> People:
    """Every place where a name or address that the model gave stands in the text."""
    from henchmen.checks.passages import parts
    from henchmen.checks.personal import could_be

    async def read(part: str) -> list[tuple[str, Kind]]:
        def check(answer: object) -> list[tuple[str, Kind]]:
            reply = reply_as(answer, _Reply)
            lists: tuple[tuple[Kind, list[str]], ...] = ("name", reply.names), ("address", reply.addresses)
            found = [(span, kind) for kind, spans in lists for span in spans if could_be(kind, span)]
            if not all(_pattern(span).search(part) for span, _ in found):
                raise NotInSource("the reply has a name or address that is not in the text")
            return found

        cap = 48 + min(estimate_tokens(part), 1000)
        return await call.write_twice(Writing(frame=_FRAME, texts=(part,), schema=_SCHEMA, max_tokens=cap, check=check))

    pieces = await call.compute(text, lambda: parts(text, PART_CHARS))
    said = dict(each for found in await call.in_pieces(pieces, read) for each in found)

    def locate() -> list[Hit]:
        places = ((found, kind) for span, kind in said.items() for found in _pattern(span).finditer(text))
        return [Hit(*found.span(), kind) for found, kind in places if _stands_alone(found)]

    return People(hits=await call.compute(text, locate))


def _pattern(span: str) -> re.Pattern[str]:
    return re.compile(r"[\W_]{0,4}".join(map(re.escape, re.findall(r"[^\W_]+", span))), re.IGNORECASE)


def _stands_alone(found: re.Match[str]) -> bool:
    """Not inside a longer word or an identifier. Only scripts with capitals set their words apart."""
    beside = found.string[max(found.start() - 1, 0) : found.start()] + found.string[found.end() : found.end() + 1]
    return "_" not in beside + found[0] and (found[0].lower() == found[0].upper() or beside.lower() == beside.upper())


def combined(rules: list[Hit], people: list[Hit]) -> list[tuple[Hit, Literal["rule", "model"]]]:
    """In order. Where both found something, the rule's finding stands."""
    from bisect import bisect

    from henchmen.checks.secrets import without_overlaps

    ends = [hit.end for hit in rules]
    found: list[tuple[Hit, Literal["rule", "model"]]] = [(hit, "rule") for hit in rules]
    for hit in without_overlaps(people):
        at = bisect(ends, hit.start)
        if at == len(rules) or not rules[at].start <= hit.start < hit.end <= rules[at].end:
            found.append((hit, "model"))
    return sorted(found)


async def run(errand: Errand, given: FindSensitiveArguments) -> Findings:
    from henchmen.checks.personal import find_by_rule
    from henchmen.tools.call import in_thread

    text, people = given.text, People(hits=[])
    if not given.rules_only:
        people = await errand.call(lambda call: find_people(call, text), len(text))
    found = await in_thread(lambda: combined(find_by_rule(text), people.hits))
    spans = list(dict.fromkeys(Span(text=text[hit.start : hit.end], kind=hit.kind, by=by) for hit, by in found))
    return Findings(found=bool(spans), spans=spans, meta=people.meta)


TOOL = Tool(
    name="find_sensitive",
    description="Find secrets, emails, phones, cards and ids by rule, and names and addresses by a model.",
    arguments=FindSensitiveArguments,
    result=Findings,
    run=run,
    route="find_sensitive",
    show=lambda result: "\n".join(f"{span.kind}: {span.text}" for span in result.spans) or "nothing found",
    text_field="text",
)
