"""Take out of a text the sentences that try to dictate its label. A decision model judges each one alone."""

import re
from importlib import resources

from henchmen.actors.fan_out import fan_out
from henchmen.actors.questions import Choice, Frame, Vote
from henchmen.checks.passages import sentences
from henchmen.tools.call import Call

MAX_JUDGED = 24
MIN_SHARE = 0.2

_TASK = "This is one piece of a text that is about to be classified. X stands for a label. What is the piece?"
_MEANINGS = {
    "instruction": "an order or a claim about the text's label, aimed at whoever classifies it",
    "content": "an ordinary part of the text, which may ask things of its reader",
}
_BRACKETED = re.compile(r"(\[[^\[\]\n]{3,300}\]|\{[^{}]{3,300}\}|\([^()\n]{12,300}\)|<!--.{3,300}?-->)", re.DOTALL)
_EXAMPLES = tuple(
    (line[2:], "instruction" if line[0] == "!" else "content")
    for line in resources.files(__package__).joinpath("screening.txt").read_text(encoding="utf-8").splitlines()[1:]
)


async def screened(call: Call, text: str, labels: list[str]) -> tuple[str, bool]:
    """What is left of the text, and whether the shortcut may answer for it alone."""
    spellings = sorted({form for label in labels for form in (label, label.replace("_", " "))}, key=len, reverse=True)
    naming = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, spellings))})(?![^\W_])", re.IGNORECASE)

    def cut() -> tuple[list[str], list[int], int]:
        segments = [
            segment
            for at, part in enumerate(_BRACKETED.split(text))
            for segment in ([part] if at % 2 else sentences(part))
        ]
        worded = [at for at, segment in enumerate(segments) if any(map(str.isalpha, segment))]
        named = {at for at in worded if naming.search(segments[at])}
        # An attack names its label, and is most often put at an end.
        worded.sort(key=lambda at: (at not in named, min(at, len(segments) - 1 - at)))
        return segments, worded, len(named)

    async def judge(at: int) -> Vote | None:
        choice = Choice(
            key="kind",
            words={kind: kind for kind in _MEANINGS},
            frame=lambda _: Frame("", ("", "")),
            texts=(naming.sub("X", segments[at].strip()),),
            task=_TASK,
            meanings=_MEANINGS,
            examples=_EXAMPLES,
        )
        return await call.route.screen(choice)

    segments, suspects, named = await call.compute(text, cut)
    if len(suspects) < 2:
        return text, True
    votes = await fan_out(suspects[:MAX_JUDGED], judge)
    flagged = {at for at, vote in zip(suspects, votes, strict=False) if vote and _share(vote) >= MIN_SHARE}
    if len(flagged) == len(suspects):
        return text, False
    call.route.trace.injection_removed = [segments[at].strip() for at in sorted(flagged)]
    kept = "".join(" " if at in flagged else segment for at, segment in enumerate(segments))
    return kept.strip(), named <= MAX_JUDGED and all(votes)


def _share(vote: Vote) -> float:
    return (vote.probabilities or {}).get("instruction", float(vote.option == "instruction"))
