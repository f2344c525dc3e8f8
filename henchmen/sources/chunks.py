"""What commits add, packed into chunks for a model, with the way back to each line. Blocking."""

import re
from bisect import bisect, bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from henchmen.checks.personal import find_by_rule
from henchmen.checks.secrets import Hit
from henchmen.sources.diffs import FileDiff
from henchmen.sources.git import Commit

# Whoever is credited like this meant to be named in public.
_TRAILER = re.compile(r"^[A-Za-z-]+-by: [^<\n]*<[^<>\s]+>$", re.MULTILINE | re.IGNORECASE)


@dataclass
class Added:
    """One commit's new lines in one file or, with no line numbers, its message."""

    origin: str
    commit: str
    text: str
    numbers: tuple[int, ...] = ()

    @cached_property
    def hits(self) -> list[Hit]:
        """The rules read it whole, so that no key is cut in two by the end of a chunk."""
        return find_by_rule(self.text)

    @cached_property
    def line_ends(self) -> list[int]:
        return list(accumulate(len(line) + 1 for line in self.text.split("\n")))


@dataclass
class Piece:
    added: Added
    start: int
    end: int
    at: int  # where it starts in its chunk

    def where(self, at: int) -> str:
        added = self.added
        if not added.numbers:
            return added.origin
        line = bisect(added.line_ends, self.start + at - self.at)
        return f"{added.origin}:{added.numbers[min(line, len(added.numbers) - 1)]}"


@dataclass
class Chunk:
    id: str
    text: str = ""
    pieces: list[Piece] = field(default_factory=list)

    def by_rule(self) -> Iterator[tuple[Hit, str]]:
        """The hits that start in this chunk, placed in its text, each with all that it matched."""
        for piece in self.pieces:
            hits, shift = piece.added.hits, piece.at - piece.start
            first, last = (bisect_left(hits, edge, key=lambda hit: hit.start) for edge in (piece.start, piece.end))
            for start, end, kind in hits[first:last]:
                yield Hit(start + shift, min(end, piece.end) + shift, kind), piece.added.text[start:end]


def chunked(files: list[FileDiff], commits: list[Commit], size: int) -> list[Chunk]:
    code = []
    for file in files:
        if lines := list(file.added()):
            numbers, texts = zip(*lines, strict=True)
            code.append(Added(file.path, file.commit, "\n".join(texts), numbers))
    messages = [Added(f"commit {each.id}", each.id, _TRAILER.sub("", each.message)) for each in commits]
    return [*_packed("diff", code, size), *_packed("msg", messages, size)]


def _packed(kind: str, texts: list[Added], size: int) -> list[Chunk]:
    chunks: list[Chunk] = []
    for added in texts:
        text, start = added.text, 0
        while start < len(text):
            end = start + size
            if end < len(text):
                end = (text.rfind("\n", start, end) + 1) or (text.rfind(" ", start, end) + 1) or end
            if text[start:end].strip():
                if not chunks or len(chunks[-1].text) + len(text[start:end]) > size:
                    chunks.append(Chunk(f"{kind}-{len(chunks) + 1}"))
                chunks[-1].pieces.append(Piece(added, start, end, len(chunks[-1].text)))
                chunks[-1].text += text[start:end] + "\n"
            start = end
    return chunks
