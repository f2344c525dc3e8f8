"""Which models Henchmen loaded. The record is on disk, so it outlives a crash and all processes share it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import trio
from filelock import FileLock
from msgspec import Struct, field

from henchmen.actors.shared_state import acquire, state_errors, write_whole
from henchmen.config.errors import BadConfig
from henchmen.config.roster import checked, identity
from henchmen.config.settings import BackendName, Machine, Model, Settings


class Owned(Struct, kw_only=True, omit_defaults=True):
    model: str
    runtime: BackendName
    loaded_at: Any
    base_url: str = ""
    key_env: str | None = None
    ttl_s: int = 600
    instance: str | None = None  # unknown until the load ends
    expires: bool = True  # whether its server unloads it when idle

    def entry(self) -> Model:
        """Enough of a roster entry to reach it, even if today's roster has none."""
        model = Model(backend=self.runtime, model=self.model, base_url=self.base_url, key_env=self.key_env)
        return checked(Settings(models={"-": model})).models["-"]


class Ledger(Struct):
    ours: dict[str, Owned] = field(default_factory=dict)

    def name_of(self, model: Model) -> str | None:
        return next((name for name, owned in self.ours.items() if identity(owned.entry()) == identity(model)), None)

    def add(self, name: str, owned: Owned) -> str:
        # Another roster may use the same name for another model.
        name = name if name not in self.ours else f"{name} ({' '.join(identity(owned.entry()))})"
        self.ours[name] = owned
        return name


class Ownership:
    def __init__(self, machine: Machine) -> None:
        folder = Path(machine.state_dir).expanduser()
        self._file = folder / "state.json"
        self._lock = FileLock(folder / "lock", thread_local=False)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[Ledger]:
        """One process at a time weighs and makes a load, or two could each find room for theirs."""
        try:
            await acquire(self._lock)
            yield await self.read()
        finally:
            self._lock.release()

    async def read(self) -> Ledger:
        return await trio.to_thread.run_sync(self._read)

    async def save(self, ledger: Ledger) -> None:
        with state_errors(), trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(write_whole, self._file, ledger)

    def _read(self) -> Ledger:
        # With no usable record nothing counts as ours, so nothing is unloaded.
        with suppress(OSError, msgspec.DecodeError, BadConfig):
            ledger = msgspec.json.decode(self._file.read_bytes(), type=Ledger)
            for owned in ledger.ours.values():
                owned.entry()
            return ledger
        return Ledger()
