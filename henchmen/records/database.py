"""The agents' SQLite file: its tables, its migrations, and transactions that run off the event loop."""

import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import trio
from filelock import FileLock

from henchmen.config.errors import BadConfig

T = TypeVar("T")

BUSY_S = 20.0
APPLICATION_ID = 0x48454E41
# Step N takes a file from version N to N + 1. A released step never changes.
MIGRATIONS = (
    """
    CREATE TABLE sessions (id TEXT PRIMARY KEY, workspace TEXT, private INTEGER NOT NULL, updated REAL NOT NULL);
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, parent TEXT,
        name TEXT, model TEXT NOT NULL, owner TEXT NOT NULL, status TEXT NOT NULL, started REAL NOT NULL, ended REAL,
        input TEXT NOT NULL, output TEXT, error TEXT, tags TEXT NOT NULL, metadata TEXT NOT NULL,
        usage TEXT NOT NULL, messages TEXT NOT NULL DEFAULT '');
    CREATE INDEX runs_of_session ON runs (session);
    CREATE INDEX runs_of_parent ON runs (parent) WHERE parent IS NOT NULL;
    CREATE INDEX runs_running ON runs (owner) WHERE status = 'running';
    CREATE TABLE events (
        id INTEGER PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, run TEXT,
        ts REAL NOT NULL, type TEXT NOT NULL, data TEXT NOT NULL);
    CREATE INDEX events_of_run ON events (session, run);
    CREATE TABLE receipts (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, number INTEGER NOT NULL,
        body TEXT NOT NULL, previous TEXT NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (session, number)) WITHOUT ROWID;
    CREATE TABLE changes (
        id TEXT PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, run TEXT NOT NULL,
        workspace TEXT NOT NULL, state TEXT NOT NULL, created REAL NOT NULL, diff TEXT NOT NULL, files BLOB NOT NULL);
    CREATE INDEX changes_of_session ON changes (session);
    CREATE INDEX changes_unsettled ON changes (workspace) WHERE state IN ('applying', 'undoing');
    """,
)


class Database:
    """With no path, it is kept in memory."""

    def __init__(self, path: Path | None, on_open: Callable[[sqlite3.Connection], None]) -> None:
        self.path = path
        self._on_open = on_open
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    async def run(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        return await trio.to_thread.run_sync(lambda: self.transact(work, writes=writes))

    def transact(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = False, durable: bool = False) -> T:
        """Blocking. `durable` makes the write outlast a power cut, and not only a crash."""
        try:
            with self._lock:
                db = self._connection = self._connection or self._open()
                if durable:
                    db.execute("PRAGMA synchronous = FULL")
                try:
                    with db:
                        db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                        return work(db)
                finally:
                    if durable:
                        db.execute("PRAGMA synchronous = NORMAL")
        except (OSError, sqlite3.Error) as cause:
            raise BadConfig(f"cannot use the agents' database {self.path}: {cause}") from cause

    async def aclose(self) -> None:
        def close() -> None:
            with self._lock:
                if self._connection:
                    self._connection.close()
                self._connection = None

        if self._connection:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(close)

    def _open(self) -> sqlite3.Connection:
        if self.path is None:
            return self._prepared(":memory:")
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite does not wait for a lock while it turns to write-ahead logging.
        with FileLock(f"{self.path}.lock", timeout=BUSY_S, mode=0o600):
            if not self.path.exists():  # closing a descriptor would drop this process's locks on the file
                os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
            return self._prepared(str(self.path))

    def _prepared(self, name: str) -> sqlite3.Connection:
        db = sqlite3.connect(name, timeout=BUSY_S, isolation_level=None, check_same_thread=False)
        try:
            db.row_factory = sqlite3.Row
            owner, version = (db.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version"))
            if owner != APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise BadConfig(f"{name} is another program's database; set agent.database to a new file")
            if version > len(MIGRATIONS):
                raise BadConfig(f"{name} was written by a newer Henchmen; upgrade, or set agent.database to another")
            for setting in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON"):
                db.execute(f"PRAGMA {setting}")
            for number, step in enumerate(MIGRATIONS[version:], version + 1):
                marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}"
                db.executescript(f"BEGIN IMMEDIATE; {step}; {marks}; COMMIT")
            with db:
                db.execute("BEGIN IMMEDIATE")
                self._on_open(db)
        except BaseException:
            db.close()
            raise
        return db
