"""Write down an agent's run as it goes. These run inside a transaction."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from sqlite3 import Connection

import msgspec
import psutil
from msgspec import Struct

from henchmen.actors.backends.base import Message
from henchmen.records import receipts


class Usage(Struct, kw_only=True):
    """`requests` counts retries too. `uncounted` is how many of them came with no token counts."""

    requests: int = 0
    turns: int = 0
    tool_calls: int = 0
    parse_retries: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    uncounted: int = 0


class Heading(Struct, frozen=True, kw_only=True):
    id: str
    session: str
    parent: str | None
    name: str | None
    model: str
    input: str
    workspace: str | None
    tags: Sequence[str]
    metadata: Mapping[str, str]


class Entries(Struct, frozen=True, kw_only=True):
    """What is new since the last write. An event is its time, its type and its data as JSON."""

    events: Sequence[tuple[float, str, str]]
    messages: Sequence[Message]
    usage: Usage
    private: bool


def spelt(value: object) -> str:
    return msgspec.json.encode(value).decode()


def begin(db: Connection, run: Heading) -> None:
    now = time.time()
    db.execute("INSERT OR IGNORE INTO sessions VALUES (?, ?, 0, ?)", (run.session, run.workspace, now))
    db.execute(
        "INSERT INTO runs (id, session, parent, name, model, owner, status, started, input, tags, metadata, usage)"
        " VALUES (?, ?, ?, ?, ?, ?, 'running', ?, ?, ?, ?, ?)",
        (
            *(run.id, run.session, run.parent, run.name, run.model, _owner(os.getpid()), now, run.input),
            *(spelt(run.tags), spelt(run.metadata), spelt(Usage())),
        ),
    )


def add(db: Connection, run: Heading, new: Entries) -> None:
    rows = [(run.session, run.id, *event) for event in new.events]
    db.executemany("INSERT INTO events (session, run, ts, type, data) VALUES (?, ?, ?, ?, ?)", rows)
    lines = "".join(f"{spelt(message)}\n" for message in new.messages)
    db.execute("UPDATE runs SET usage = ?, messages = messages || ? WHERE id = ?", (spelt(new.usage), lines, run.id))
    touch = "UPDATE sessions SET updated = ?, private = private OR ? WHERE id = ?"
    db.execute(touch, (time.time(), new.private, run.session))


def end(db: Connection, run: str, status: str, output: str | None, error: str | None) -> str:
    """Returns the receipt's hash."""
    close = "UPDATE runs SET status = ?, output = ?, error = ?, ended = ? WHERE id = ?"
    db.execute(close, (status, output, error, time.time(), run))
    return receipts.append(db, run)


def end_orphans(db: Connection) -> None:
    for run, owner in db.execute("SELECT id, owner FROM runs WHERE status = 'running'").fetchall():
        if not _is_alive(owner):
            end(db, run, "crashed", None, "its process ended before it did")


@lru_cache(1)
def _owner(pid: int) -> str:
    """A process id alone may be given out again."""
    return f"{pid} {psutil.Process(pid).create_time()}"


def _is_alive(owner: str) -> bool:
    pid, started = owner.split()
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        process = psutil.Process(int(pid))
        return abs(process.create_time() - float(started)) < 5 and process.status() != psutil.STATUS_ZOMBIE
    return False
