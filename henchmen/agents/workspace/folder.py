"""One folder, and the three ways to read it. Nothing outside it can be named. Blocking."""

import hashlib
from pathlib import Path, PureWindowsPath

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


class Folder:
    def __init__(self, settings: Settings, path: str, closed: list[Path]) -> None:
        """`closed` are paths that are Henchmen's own."""
        self._machine, self._limit = settings.machine, settings.agent.max_file_bytes
        self.root = permitted_folder(path, settings.machine)
        self._closed = [each.expanduser().resolve() for each in closed]
        self.seen: dict[Path, bytes] = {}  # the hash of each file as the model last saw it
        if self.root in (home := Path.home().resolve(), *home.parents):
            raise BadConfig(f"{self.root} is too broad for a workspace; pick a project's folder")

    def resolve(self, name: str) -> Path:
        if PureWindowsPath(name).anchor or not name.isprintable():
            raise Refusal("A path must be relative to the workspace, in printable characters.")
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
                raise Refusal(f"{name} is a folder." if file.is_dir() else f"There is no file {name}.")
            with file.open("rb") as stream:
                data = stream.read(self._limit + 1)
            if len(data) > self._limit:
                raise Refusal(f"{name} is larger than the limit of {self._limit:,} bytes.")
            return Text.of(name, file, data), data
        except OSError as cause:
            raise Refusal(f"{name} cannot be read: {cause.strerror}.") from None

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
        names = self.names(path)
        more = [f"({len(names) - MAX_LISTED} more; list a folder to see them)"] * (len(names) > MAX_LISTED)
        return "\n".join((f"{len(names)} file(s):", *names[:MAX_LISTED], *more))

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read a file."""
        text, data = self.load(file := self.resolve(path))
        self.seen[file] = hashlib.sha256(data).digest()
        lines, page, size = text.plain.split("\n"), list[str](), 0
        if not 1 <= start_line <= len(lines):
            raise Refusal(f"start_line must be from 1 to {len(lines)}.")
        for number, line in enumerate(lines[start_line - 1 :], start_line):
            if page and (size := size + len(line) + 1) > PAGE_CHARS:
                return "\n".join((*page, f"(More follows: read from start_line {number}.)"))
            page.append(line)
        return "\n".join(page)

    def search_text(self, query: str) -> str:
        """Find the lines that hold a word or an exact phrase, in all files."""
        wanted, found, unread = query.strip().casefold(), list[str](), 0
        if not wanted:
            raise Refusal("query is empty.")
        for name in self.names():
            try:
                text = self.load(self.resolve(name))[0].plain
            except Refusal:
                unread += 1
                continue
            for number, line in enumerate(text.split("\n") if wanted in text.casefold() else (), 1):
                if (at := line.casefold().find(wanted)) >= 0:
                    start = max(at - MATCH_CHARS // 2, 0) * (len(line) > MATCH_CHARS)
                    found.append(
                        f"{name}:{number}: {line[start : start + MATCH_CHARS].strip()}"
                        + "…" * (len(line) > MATCH_CHARS)
                    )
            if len(found) > MAX_MATCHES:
                return "\n".join((*found[:MAX_MATCHES], "(There are more; search for something rarer.)"))
        note = [f"({unread} file(s) that are binary, too large or closed were not searched.)"] * bool(unread)
        return "\n".join((*(found or ["No line holds that. Try one word."]), *note))
