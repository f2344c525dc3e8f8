"""Code cuts the quote. A model is asked only to point, and only when shared words leave it open."""

from __future__ import annotations

from typing import TYPE_CHECKING

from henchmen.actors.questions import DATA_RULE, Choice, Frame

if TYPE_CHECKING:
    from henchmen.tools.call import Call

MIN_QUOTE_CHARS = 3
MAX_CANDIDATES = 4
MAX_NUMBERED = 9  # a single digit is a single token
CLEAR_LEAD = 0.7  # a passage is a rival to the best one if it scores this share of it

_POINTING = Frame(
    f"Reply with the number of the passage that says most about the claim, and nothing else. {DATA_RULE}",
    ("<data>", "\nClaim: ", "</data>\nWhich passage?"),
    (("<data>1. The shop opens at nine.\n2. It sells maps.\nClaim: Maps are sold there.</data>\nWhich passage?", "2"),),
)


async def quote_for(call: Call, claim: str, text: str) -> str:
    """The passage nearest to the claim. Empty if the text is long and shares no word with it."""
    from henchmen.checks.passages import rank, sentences

    def candidates() -> list[str]:
        passages = [passage.strip() for passage in sentences(text) if len(passage.strip()) >= MIN_QUOTE_CHARS]
        ranked = rank(claim, passages)
        if len(passages) > MAX_CANDIDATES and not ranked[0][0]:
            return []
        close = [passages[at] for score, at in ranked if score >= CLEAR_LEAD * ranked[0][0]]
        return list(dict.fromkeys(close))[:MAX_CANDIDATES]

    passages = await call.compute(text, candidates)
    return passages[await _point(call, claim, passages)] if passages else ""


async def pointed_quote(call: Call, claim: str, text: str) -> str:
    """Where shared words say nothing, as for a text's tone: the model narrows the text down to one sentence."""
    from henchmen.checks.passages import sentences

    left = [sentence for sentence in sentences(text) if sentence.strip()]
    while len(left) > 1:
        size = -(-len(left) // MAX_NUMBERED)
        groups = [left[at : at + size] for at in range(0, len(left), size)]
        left = groups[await _point(call, claim, ["".join(group) for group in groups])]
    return left[0].strip()


async def _point(call: Call, claim: str, passages: list[str]) -> int:
    if len(passages) == 1:
        return 0
    numbers = [str(number) for number in range(1, len(passages) + 1)]
    listing = "\n".join(f"{number}. {' '.join(each.split())}" for number, each in zip(numbers, passages, strict=True))
    words = {number: number for number in numbers}
    vote = await call.route.point(Choice(key="passage", words=words, frame=lambda _: _POINTING, texts=(listing, claim)))
    return int(vote.option) - 1 if vote else 0
