"""Check each sentence of a text against a source."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from henchmen.config.errors import BadInput
from henchmen.tools import grounded
from henchmen.tools.tool import Hint, InlineArguments, Result, Tool, one_call

if TYPE_CHECKING:
    from henchmen.tools.call import Call


class CheckClaimsArguments(InlineArguments, frozen=True):
    text: Annotated[str, Meta(max_length=6000, description="The text whose claims to check")]
    source: Annotated[str, Meta(max_length=12000, description="The text to check them against")]
    hint: Hint = ""


class Claim(Struct, kw_only=True, omit_defaults=True):
    """`flag` is set when a model's verdict did not stand, because the source has no passage that bears it out."""

    claim: str
    supported: bool
    quote: str
    verdict: grounded.Verdict
    flag: Literal["quote_not_found"] | None = None


class Claims(Result, kw_only=True):
    claims: list[Claim]


async def run(call: Call, given: CheckClaimsArguments) -> Claims:
    from henchmen.actors.fan_out import fan_out
    from henchmen.checks.passages import sentences

    async def check(claim: str) -> Claim:
        found = await grounded.run(call, grounded.GroundedArguments(claim, given.source, given.hint))
        supported, flagged = found.verdict == "supported", bool(found.reason)
        return Claim(
            claim=claim,
            supported=supported,
            quote=found.quote,
            verdict=found.verdict,
            flag="quote_not_found" if flagged else None,
        )

    claims = [sentence.strip() for sentence in sentences(given.text) if any(map(str.isalnum, sentence))]
    if not claims:
        raise BadInput("text holds no words")
    return Claims(claims=await fan_out(claims, check))


TOOL = Tool(
    name="check_claims",
    description="Check each sentence of a text against a source, as grounded does.",
    arguments=CheckClaimsArguments,
    result=Claims,
    run=one_call(run),
    route="check_claims",
    show=lambda result: "\n".join(f"{each.verdict}: {each.claim}" for each in result.claims),
    text_field="source",
)
