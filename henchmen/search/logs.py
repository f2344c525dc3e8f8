"""Fold a log's repeated lines, and spot the lines that tell of a failure. Blocking."""

import re
from collections import Counter
from collections.abc import Sequence

from henchmen.sources.documents import Document

MIN_LINES = 1000
MIN_FOLDED_SHARE = 0.3  # with fewer repeats, it is some other kind of text
KEPT_AT_EACH_END = 2
KEPT_VARIANTS = 20
MAX_BRIDGED = 2  # so few repeats between two kept lines stay too, as in a traceback

ASKS_OF_FAILURE = re.compile(r"(?i)\b(?:fail|error|crash|broke|wrong|abort|died?\b|root cause)")
_ASKS_WHY = re.compile(r"(?i)\bwhy\b|\bcause|went wrong|what (?:failed|broke)")
_STAMP = re.compile(r"^[\s\[]*(?:[\d-]+[T ])?\d\d:\d\d:[\d.,]+Z?\]?")
_CAUSE = re.compile(
    r"""[Ee]rror(?:\[\w+\]|\ [A-Z]+\d+)?: | Exception: | [Ff]atal: | FATAL | panic(?::|ked) | Segmentation\ fault
    | [Oo]ut\ of\ memory | Killed | No\ space\ left | No\ such\ file | command\ not\ found | undefined\ reference
    | Permission\ denied | Connection\ refused | E\ \ \ \S""",
    re.VERBOSE,
)
_EFFECT = re.compile(
    r"ERROR|ERR!|FAIL|Traceback|\[error\]|\*\*\*|(?<!\b0 )failed|timed out|exit (?:code|status):? [1-9]"
)
_HARMLESS = re.compile(r"(?i)^(?:(?!error:).)*\bwarn|retrying|passed$|\.\.\. ok$|xfail|ignored|expected failure")
# Far quicker to look for than the patterns above, which cannot match without one of them.
_HINTS = """rror RROR xception atal ATAL panic fault memory Killed space such found undefined denied refused ERR! FAIL
    Traceback *** failed timed exit""".split()
_SMALL_NUMBER = re.compile(rb"(?:(?:tatus|ode|xit|\x22)[ =:]+(\d{1,3})|[ =](\d)\d{0,2})(?![\w.:%/-])")


def shape(line: bytes) -> bytes:
    """What is left without times, counts and hexadecimal ids."""
    return line.translate(None, b"0123456789abcdef .-")


def unfolded(document: Document, wanted: Sequence[bytes]) -> tuple[list[tuple[int, int]], int]:
    """The spans of the text that stay, and how many lines do not.

    Of lines that differ only in their numbers, the first and last few stay. So do those with another status or exit
    code, and those with one of the `wanted` numbers.
    """
    text = document.text
    if not document.is_log or text.count("\n") < MIN_LINES:
        return [(0, len(text))], 0
    lines = text.encode().split(b"\n")
    shapes = [hash(shape(line)) for line in lines]
    totals, seen = Counter(shapes), Counter[int]()
    variants: dict[int, set[bytes]] = {}
    asked = re.compile(b"|".join(rb"(?<!\d)%b(?!\d)" % re.escape(each) for each in wanted), re.I) if wanted else None
    spans: list[tuple[int, int]] = []
    at = folded = since = 0
    for line, kind in zip(lines, shapes, strict=True):
        seen[kind] += 1
        keep = min(seen[kind], totals[kind] - seen[kind] + 1) <= KEPT_AT_EACH_END or bool(asked and asked.search(line))
        if totals[kind] > 2 * KEPT_AT_EACH_END and len(known := variants.setdefault(kind, set())) < KEPT_VARIANTS:
            codes = b" ".join(map(b"".join, _SMALL_NUMBER.findall(line)))
            keep = keep or codes not in known
            known.add(codes)
        end = min(at + (len(line) if line.isascii() else len(line.decode())) + 1, len(text))
        if not keep:
            since += 1
        elif spans and since <= MAX_BRIDGED:
            spans[-1], since = (spans[-1][0], end), 0
        else:
            spans.append((at, end))
            folded, since = folded + since, 0
        at = end
    folded += since
    return (spans, folded) if folded >= MIN_FOLDED_SHARE * len(lines) else ([(0, len(text))], 0)


def stated_cause(question: str, document: Document, quote: str) -> str | None:
    """For a question about why a run failed: the quote's error line. A small model only garbles that."""
    if document.is_log and ASKS_OF_FAILURE.search(question) and _ASKS_WHY.search(question):
        return next((_STAMP.sub("", line).strip() for line in quote.split("\n") if alarm(line) == 1), None)
    return None


def alarm(text: str) -> float:
    """1 if a line names the cause of a failure, and less if it only reports one."""
    level = 0.0
    if "E   " in text or any(hint in text for hint in _HINTS):
        for line in text.split("\n"):
            found = 1.0 if _CAUSE.search(line) else 0.5 if _EFFECT.search(line) else 0.0
            level = max(level, found / 4 if found and _HARMLESS.search(line) else found)
    return level
