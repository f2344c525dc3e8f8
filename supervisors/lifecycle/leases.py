"""A model that is answering, for any Henchmen process, is not unloaded."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from henchmen.actors.shared_state import acquire, lock_for, state_errors, try_lock
from henchmen.config.roster import identity
from henchmen.config.settings import Model


class _Lease:
    """A file lock, shared by this process's requests. A server's turn keeps other processes from wanting it too."""

    def __init__(self, folder: Path | None, key: str) -> None:
        self.holders = 0
        self.used_at = trio.current_time()
        self.entering = trio.Lock()
        self.lock = lock_for(folder, key, "lease") if folder else None
        self.stamp = Path(self.lock.lock_file).with_suffix(".used") if self.lock else None


class Leases:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._leases: dict[tuple[str, str], _Lease] = {}

    @asynccontextmanager
    async def hold(self, model: Model) -> AsyncIterator[None]:
        lease = self._lease(model)
        lease.holders += 1
        try:
            async with lease.entering:
                if lease.lock and not lease.lock.is_locked:
                    await acquire(lease.lock)
            yield
        finally:
            lease.holders -= 1
            if not lease.holders and lease.lock:
                lease.lock.release(force=True)
            with trio.CancelScope(shield=True):
                await self.touch(model)

    @asynccontextmanager
    async def if_idle(self, model: Model) -> AsyncIterator[bool]:
        """Whether nobody holds a lease. If so, nobody gets one until the block ends."""
        lease = self._lease(model)
        if lease.holders:
            yield False
            return
        async with lease.entering:
            try:
                yield not lease.holders and (not lease.lock or await trio.to_thread.run_sync(try_lock, lease.lock))
            finally:
                if lease.lock:
                    lease.lock.release(force=True)

    async def touch(self, model: Model) -> None:
        lease = self._lease(model)
        lease.used_at = trio.current_time()
        if lease.stamp:
            with state_errors():
                await trio.to_thread.run_sync(_touch, lease.stamp)

    async def idle_s(self, model: Model) -> float | None:
        """None if Henchmen has no record of using it."""
        lease = self._lease(model)
        if lease.holders:
            return 0
        if lease.stamp is None:
            return trio.current_time() - lease.used_at
        with suppress(OSError):
            return time.time() - (await trio.Path(lease.stamp).stat()).st_mtime
        return None

    def _lease(self, model: Model) -> _Lease:
        key = identity(model)
        if key not in self._leases:
            # Each process has its own built-in engine.
            self._leases[key] = _Lease(None if model.backend == "builtin" else self._folder, " ".join(key))
        return self._leases[key]


def _touch(stamp: Path) -> None:
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.touch()
