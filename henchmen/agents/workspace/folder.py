"""One folder, and the three ways to read it. Nothing outside it can be named. Blocking."""

import difflib
import hashlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PureWindowsPath

import regex
from msgspec.structs import replace

from henchmen.agents.toolset import Refusal
from henchmen.agents.workspace.texts import Text
from henchmen.config.errors import BadConfig, BadInput
from henchmen.config.settings import Settings
from henchmen.sources.files import is_credential_store, permitted_folder
from henchmen.sources.folders import matching

MAX_FILES = 50_000
MAX_LISTED = 200
MAX_MATCHES = 50
PAGE_CHARS = 4000  # a few pages must fit a small context
MATCH_CHARS = 300
PATTERN_S = 1.0


class Folder:
    def __init__(self, settings: Settings, path: str, closed: list[Path]) -> None:
        """`closed` are paths that are Henchmen's own."""
        self._machine, self._limit = settings.machine, settings.agent.max_file_bytes
        self.root = permitted_folder(path, settings.machine)
        self._closed = [each.expanduser().resolve() for each in closed]
        self.seen: dict[Path, bytes] = {}  # the hash of each file as the model last saw it
        if self.root in (home := Path.home().resolve(), *home.parents):
            raise BadConfig(f"{self.root} is too broad for a workspace; pick a project's folder")

    @classmethod
    def of_clone(cls, settings: Settings, work: Path) -> "Folder":
        """`roots` has had its say on the origin."""
        return cls(replace(settings, machine=replace(settings.machine, roots=())), str(work), [])

    def resolve(self, name: str) -> Path:
        if PureWindowsPath(name).anchor or not name.isprintable():
            raise Refusal("A path must be printable, and relative to the workspace: no slash at its start.")
        try:
            real = (self.root / name).resolve()
            real.is_file()
        except (OSError, RuntimeError, ValueError):
            raise Refusal(f"{name[:200]} is not a usable path.") from None
        if not real.is_relative_to(self.root):
            raise Refusal(f"{name} is outside the workspace.")
        # A hook or a setting in .git would run as a program.
        in_git = any(part.lower().rstrip(". ") in (".git", "git~1") for part in real.relative_to(self.root).parts)
        secret = not self._machine.allow_credentials and any(map(is_credential_store, (real, self.root / name)))
        if in_git or secret or any(str(real).startswith(str(each)) for each in self._closed):
            raise Refusal(f"{name} is closed to agents.")
        return real

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def load(self, file: Path) -> tuple[Text, bytes]:
        name = self.name_of(file)
        try:
            if not file.is_file():
                raise Refusal(
                    f"{name} is a folder." if file.is_dir() else f"There is no file {name}. {self._near(name)}"
                )
            with file.open("rb") as stream:
                data = stream.read(self._limit + 1)
            if len(data) > self._limit:
                raise Refusal(f"{name} is larger than the limit of {self._limit:,} bytes.")
            return Text.of(name, file, data), data
        except OSError as cause:
            raise Refusal(f"{name} cannot be read: {cause.strerror}.") from None

    def _near(self, name: str) -> str:
        close = difflib.get_close_matches(name, self.names()[:5000], 3, 0.3)
        return f"Did you mean {' or '.join(close)}?" if close else "List the files."

    def names(self, path: str = ".") -> list[str]:
        folder = self.resolve(path)
        if not folder.is_dir():
            raise Refusal(f"There is no folder {path}.")
        try:
            found = matching(str(folder), "**/*", self._machine, MAX_FILES, or_none=True)
        except BadInput as error:
            raise Refusal(error.message) from None
        return [f"{self.name_of(folder)}/{each}".removeprefix("./") for each in found]

    def list_files(self, path: str = ".") -> str:
        """List the files in a folder and below it. The whole workspace is "."."""
        return listing(self.names(path))

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read a file."""
        return self.page(path, start_line, None)

    def search_text(self, query: str) -> str:
        """Find the lines that hold a word or an exact phrase, in all files."""
        if not query.strip():
            raise Refusal("query is empty.")
        return self.search(regex.compile(regex.escape(query.strip()), regex.IGNORECASE), self.names())

    def page(self, path: str, first: int, last: int | None) -> str:
        text, data = self.load(file := self.resolve(path))
        self.seen[file] = hashlib.sha256(data).digest()
        lines, page, size = text.plain.split("\n"), list[str](), 0
        if not 1 <= first <= min(len(lines), len(lines) if last is None else last):
            raise Refusal(f"start_line must be from 1 to {len(lines)}, and not after the last line asked for.")
        for number, line in enumerate(lines[first - 1 : last], first):
            size += len(line) + 1
            if not page and len(line) > PAGE_CHARS:
                line = f"{line[:PAGE_CHARS]}\n({len(line) - PAGE_CHARS:,} more characters follow: search to see them.)"
            elif page and size > PAGE_CHARS:
                return "\n".join((*page, f"(More follows: read from start_line {number}.)"))
            page.append(line)
        return "\n".join(page)

    def search(self, pattern: regex.Pattern[str], names: Sequence[str]) -> str:
        found, unread = list[str](), 0
        for name in names:
            try:
                text = self.load(self.resolve(name))[0].plain
                hits = [hit.start() for hit in islice(pattern.finditer(text, timeout=PATTERN_S), 20 * MAX_MATCHES)]
            except Refusal:
                unread += 1
                continue
            except TimeoutError:
                raise Refusal("The pattern takes too long to match.") from None
            for number, at in _lines(text, hits):
                start = max(text.rfind("\n", 0, at) + 1, at - MATCH_CHARS // 2)
                line = text[start : start + MATCH_CHARS + 1].partition("\n")[0]
                found.append(f"{name}:{number}: {line[:MATCH_CHARS].strip()}" + "…" * (len(line) > MATCH_CHARS))
            if len(found) > MAX_MATCHES or len(hits) == 20 * MAX_MATCHES:
                return "\n".join((*found[:MAX_MATCHES], "(There are more; search for something rarer.)"))
        note = [f"({unread} file(s) that are binary, too large or closed were not searched.)"] * bool(unread)
        return "\n".join((*(found or ["No line holds that. Try one word."]), *note))


def listing(names: Sequence[str]) -> str:
    more = [f"({len(names) - MAX_LISTED} more; list a folder to see them)"] * (len(names) > MAX_LISTED)
    return "\n".join((f"{len(names)} file(s):", *names[:MAX_LISTED], *more))


def _lines(text: str, hits: Sequence[int]) -> list[tuple[int, int]]:
    """Each line's number, with its first hit."""
    return sorted({text.count("\n", 0, at) + 1: at for at in reversed(hits)}.items())
