"""What Henchmen processes on one machine share through the state folder: turns on a server, and rpm counts."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec
import trio
from filelock import FileLock, Timeout

from henchmen.config.errors import BadConfig, Busy

T = TypeVar("T")

POLL_S = 0.02
PATIENCE_S = 900.0  # longer than any one request's default deadline


class Turn(Protocol):
    """The right to send requests to one server."""

    async def acquire(self) -> None: ...
    async def wanted(self) -> bool: ...
    def release(self) -> None: ...


class FileTurn:
    """A waiter holds the queue lock, so a holder that lets go cannot take the turn straight back.

    These are the operating system's locks, which end with their process.
    """

    def __init__(self, folder: Path, server: str) -> None:
        self._server = server
        self._turn = lock_for(folder, server, "turn")
        self._queue = lock_for(folder, server, "queue")

    async def acquire(self) -> None:
        try:
            with trio.move_on_after(PATIENCE_S):
                await acquire(self._queue)
                await acquire(self._turn)
                return
            raise Busy(f"another Henchmen process has held {self._server} for {PATIENCE_S:.0f} s")
        finally:
            self._queue.release()

    async def wanted(self) -> bool:
        try:
            return not await trio.to_thread.run_sync(try_lock, self._queue)
        finally:
            self._queue.release()

    def release(self) -> None:
        self._turn.release()


async def update_stamps(folder: Path, key: str, change: Callable[[list[float], float], T]) -> T:
    """Let `change` edit the shared list of times for `key`, given the time now, under a lock."""
    lock = lock_for(folder, key, "rpm-lock")
    file = Path(lock.lock_file).with_suffix(".rpm")

    def update() -> T:
        stamps: list[float] = []
        with state_errors():
            with suppress(FileNotFoundError, msgspec.DecodeError):
                stamps = msgspec.json.decode(file.read_bytes(), type=list[float])
            result = change(stamps, time.time())
            write_whole(file, stamps)
        return result

    try:
        await acquire(lock)
        return await trio.to_thread.run_sync(update)
    finally:
        lock.release()


def write_whole(file: Path, value: object) -> None:
    """As JSON, by a rename, so that a crash leaves the old or the new. Blocking."""
    draft = file.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode(value))
    draft.replace(file)


def lock_for(folder: Path, key: str, purpose: str) -> FileLock:
    name = hashlib.sha256(key.encode()).hexdigest()[:16]
    return FileLock(folder / "locks" / f"{name}.{purpose}", thread_local=False)


async def acquire(lock: FileLock) -> None:
    while not await trio.to_thread.run_sync(try_lock, lock):  # noqa: ASYNC110 - no event crosses processes
        await trio.sleep(POLL_S)


def try_lock(lock: FileLock) -> bool:
    with state_errors(), suppress(Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked


@contextmanager
def state_errors() -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise BadConfig(f"cannot write to the state folder ({cause}); set MINION_STATE_DIR to another") from cause
