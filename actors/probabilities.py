"""Read a choice from the log-probabilities of one token."""

import math
import re
from collections.abc import Mapping, Sequence

Candidates = Sequence[tuple[bytes, float]]

MIN_MASS = 0.1  # with less on the options, the model is saying something else
_NOISE = 0.002  # differences between smaller probabilities say nothing
_ENDING = re.compile(rb"\s*|[.\n]+|<[^\s]*>")


def masses(candidates: Candidates, spellings: Mapping[str, bytes], *, opening: bool) -> tuple[dict[str, float], float]:
    """Each option's probability, and how much the options have together.

    A token counts for every option that it could begin, in equal parts. An option that no candidate begins is
    less likely than the last candidate, and gets half of that.
    """
    found = dict.fromkeys(spellings, 0.0)
    for token, logprob in candidates:
        begun = _begun(token, spellings, opening)
        for option in begun:
            found[option] += math.exp(min(logprob, 0)) / len(begun)
    floor = max(math.exp(min(0, *(logprob for _, logprob in candidates))) / 2, 1e-30)
    return {option: mass or min(floor, MIN_MASS / len(found)) for option, mass in found.items()}, sum(found.values())


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {option: weight / total for option, weight in weights.items()}


def bias(leanings: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """What to divide each option's probability by, given the probabilities for texts that say nothing.

    The favourite there may be the right answer ("neutral", "other"), and dividing that out would rule it out for
    every text. So it counts as level with the runner-up or, as one of two, for half of its lead in log-odds.
    """
    shares = [normalised(leaning) for leaning in leanings]
    mean = {option: max(sum(share[option] for share in shares) / len(shares), _NOISE) for option in shares[0]}
    ceiling, strength = (sorted(mean.values())[-2], 0.75) if len(mean) > 2 else (1.0, 0.5)
    return {option: min(share, ceiling) ** strength for option, share in mean.items()}


def likeliest(
    candidates: Candidates, spellings: Mapping[str, bytes], bias: Mapping[str, float] | None, *, opening: bool
) -> tuple[list[str], float] | None:
    """The options that share the likeliest next token, and their probability once `bias` is divided out."""
    if len(candidates) < 2:  # speculative decoding reports its own token as certain, with no rivals
        return None
    found, total = masses(candidates, spellings, opening=opening)
    if total < MIN_MASS:
        return None
    shares = normalised({option: mass / bias[option] for option, mass in found.items()} if bias else found)
    # Each option belongs with the likeliest token that begins it.
    groups: list[list[str]] = []
    placed: set[str] = set()
    for token, _ in sorted(candidates, key=lambda candidate: -candidate[1]):
        if group := [option for option in _begun(token, spellings, opening) if option not in placed]:
            groups.append(group)
            placed.update(group)
    best = max(groups, key=lambda group: sum(shares[option] for option in group))
    return best, sum(shares[option] for option in best)


def _begun(token: bytes, spellings: Mapping[str, bytes], opening: bool) -> list[str]:
    piece = (token.lstrip() if opening else token).lower()
    begun = [option for option, rest in spellings.items() if piece and rest.startswith(piece)]
    if not opening and not begun and _ENDING.fullmatch(piece):
        return [option for option, rest in spellings.items() if not rest]
    return begun
