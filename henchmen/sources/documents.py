"""One file as text that knows where each part of it stands. Blocking."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from henchmen.checks.passages import is_prose
from henchmen.config.errors import BadInput
from henchmen.config.files import read_text

MAX_PACKED_BYTES = 200_000_000  # of a PDF, or of a Word or Excel file once unpacked
_PACKED = (".pdf", ".docx", ".xlsx")

Block = tuple[str, str]  # a place, such as `page 3`, and its text


class Unreadable(BadInput):
    """`reason` does not name the file, so that a folder's can be counted."""

    def __init__(self, name: str, reason: str = "") -> None:
        super().__init__(f"{name} {reason}".strip())
        self.reason = reason


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    marks: Sequence[tuple[int, str]] = ()  # where each block starts, and its place. Without them, lines count
    gaps: Sequence[str] = ()  # places that could not be read

    @classmethod
    def of(cls, name: str, blocks: Iterable[Block], limit: int, gaps: Sequence[str] = ()) -> "Document":
        texts, marks, size = [], [], 0
        for place, text in blocks:
            marks.append((size, place))
            texts.append(text)
            size += len(text)
            if size > limit:
                raise Unreadable(name, f"has more text than the limit of {limit:,} characters")
        return cls(name, "".join(texts), marks, gaps)

    @cached_property
    def is_log(self) -> bool:
        """By its name or, where that could be anything's, by being long and unlike prose."""
        if self.marks or re.search(r"(?i)\.(?:log|out|err)(?:\.\d+)?$", self.name):
            return not self.marks
        vague = Path(self.name).suffix.lower() in ("", ".txt", ".jsonl")
        return vague and (self.name == "stdin" or self.text.count("\n") >= 100) and not is_prose(self.text[-5000:])

    def where(self, at: int) -> str:
        if not self.marks:
            return ":".join((self.name, str(self.text.count("\n", 0, at) + 1)))
        place = self.marks[bisect(self.marks, at, key=lambda mark: mark[0]) - 1][1]
        return f"{self.name}:{place}" if place else self.name


def read_document(file: Path, name: str, limit: int, *, unicode_only: bool = False) -> Document:
    """`unicode_only` is for callers that return values from the text, which a wrongly guessed encoding would spoil."""
    from henchmen.sources import formats

    kind = file.suffix.lower()
    with parsing(name):
        if not file.is_file():
            raise Unreadable(name, "is not a regular file" if file.exists() else "does not exist")
        if file.stat().st_size > (most := MAX_PACKED_BYTES if kind in _PACKED else limit):
            raise Unreadable(name, f"is larger than the limit of {most:,} bytes")
        if kind == ".pdf":
            gaps: list[str] = []
            document = Document.of(name, formats.pdf_blocks(file, gaps), limit, gaps)
            if gaps and len(gaps) == len(document.marks):
                raise Unreadable(name, "has only images of text, which need OCR")
        elif kind in _PACKED:
            check_unpacked_size(file, name)
            document = Document.of(
                name, (formats.word_blocks if kind == ".docx" else formats.sheet_blocks)(file), limit
            )
        else:
            document = Document(name, read_text(file, limit) if unicode_only else _plain_text(file, name))
            if kind in (".html", ".htm", ".xhtml"):
                document = Document.of(name, formats.html_blocks(document.text), 2 * limit)
    if not document.text.strip():
        raise Unreadable(name, "is blank")
    return document


@contextmanager
def parsing(name: str) -> Iterator[None]:
    """Each format's library has errors of its own, and a damaged file can set off any other."""
    try:
        yield
    except BadInput:
        raise
    except OSError as cause:
        raise Unreadable(name, f"cannot be read: {cause.strerror or 'it is damaged'}") from None
    except Exception as cause:
        raise Unreadable(name, "is damaged, locked by a password, or not of the format that its name says") from cause


def check_unpacked_size(file: Path, name: str, limit: int = MAX_PACKED_BYTES) -> None:
    import zipfile

    # zipfile never gives more of a member than its stated size.
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise Unreadable(name, f"unpacks to more than the limit of {limit:,} bytes")


def _plain_text(file: Path, name: str) -> str:
    from henchmen.sources.encodings import encoding_of

    with file.open("rb") as stream:
        if b"\0" in (start := stream.read(4096)) and not start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise Unreadable(name, "is not text")
    text = file.read_bytes().decode(encoding_of(file), "backslashreplace")
    # A progress bar's bare returns start no new line, so numbers agree with grep's.
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
