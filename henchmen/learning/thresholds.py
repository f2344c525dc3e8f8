"""Choose how sure a classifier must be to answer, with a bound on how often it is then wrong."""

import math
from collections.abc import Sequence

RISK = 0.025  # the chance that a sample misleads
MIN_PRECISION = 0.85  # a few rows that are mostly wrong would fit any bound on the whole


def held_out_needed(target: float) -> int:
    """Enough that about a third of the allowed errors can be spent."""
    return math.ceil(10 / (1 - target))


def certified(margins: Sequence[float], right: Sequence[bool], target: float) -> float:
    """The lowest margin at which the classifier errs on at most 1 - `target` of all rows, with confidence 1 - RISK.

    Errors only grow as the margin falls, so testing each margin in turn costs no confidence. The test is the exact
    binomial one, on rows that the classifier did not learn from. Infinity means that no margin passes.
    """
    allowed = _allowed_errors(len(margins), 1 - target)
    ranked = sorted(zip(margins, right, strict=True), key=lambda pair: (-pair[0], pair[1]))
    threshold, errors = math.inf, 0
    for count, (margin, is_right) in enumerate(ranked, 1):
        errors += not is_right
        if errors > allowed:
            break
        last_of_its_margin = count == len(ranked) or ranked[count][0] < margin
        if last_of_its_margin and count >= 10 and 1 - errors / count >= MIN_PRECISION:
            threshold = margin
    return threshold


def _allowed_errors(count: int, rate: float) -> int:
    """The most errors that would be rarer than RISK if the true rate were `rate`; -1 if even none would not."""
    total = 0.0
    for errors in range(count + 1):
        ways = math.lgamma(count + 1) - math.lgamma(errors + 1) - math.lgamma(count - errors + 1)
        total += math.exp(ways + errors * math.log(rate) + (count - errors) * math.log1p(-rate))
        if total > RISK:
            return errors - 1
    return count
