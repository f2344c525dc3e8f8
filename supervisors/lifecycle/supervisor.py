"""The actor that makes every load and unload. It never touches a model that another program loaded."""

import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import trio
from msgspec import Struct

from henchmen.actors.backends.base import Host, Resident
from henchmen.actors.mailbox import Mailbox
from henchmen.config.errors import BackendError, BadInput, Busy, LoadFailed, MinionError
from henchmen.config.settings import Model, Settings
from henchmen.supervisors.engine.builtin import Builtin
from henchmen.supervisors.lifecycle import survey
from henchmen.supervisors.lifecycle.gate import full_gate, light_gate
from henchmen.supervisors.lifecycle.leases import Leases
from henchmen.supervisors.lifecycle.ownership import Ledger, Owned, Ownership
from henchmen.supervisors.lifecycle.probes import GIB, probe, volume

LOAD_S = 600.0
UNLOAD_S = 30.0
SWEEP_S = 5.0
POLL_S = 0.05
OVERHEAD = 1.25  # a loaded model's size, as a multiple of its file's

OnEvent = Callable[[dict[str, object]], Awaitable[None]]


class _Order(Struct, frozen=True):
    verb: Literal["auto", "manual", "unload"]
    model: Model


class Outcome(Struct, frozen=True):
    changed: bool
    ours: bool = True
    seconds: float = 0


class Lifecycle:
    """Orders are served one at a time, and carried through even if their sender leaves."""

    def __init__(self, settings: Callable[[], Settings], host_for: survey.Hosts, on_event: OnEvent) -> None:
        self.mailbox: Mailbox[_Order, Outcome] = Mailbox()
        self._settings = settings
        self._host_for = host_for
        self._on_event = on_event
        self._ownership = Ownership(settings().machine)
        self._leases = Leases(Path(settings().machine.state_dir).expanduser())
        self._builtins: dict[Host, Model] = {}  # these end with this process, so they need no record

    def lease(self, model: Model) -> AbstractAsyncContextManager[object]:
        return self._leased(model) if model.manage or model.backend == "builtin" else nullcontext()

    async def load(self, model: Model) -> Outcome:
        return await self._order(_Order("manual", model))

    async def unload(self, model: Model) -> Outcome:
        return await self.mailbox.ask(_Order("unload", model))

    async def describe(self) -> dict[str, Any]:
        machine = self._settings().machine
        probes = await trio.to_thread.run_sync(probe, machine)
        large = await self._large(await self._ownership.read())
        freed = sum(each.gb for each in large if each.ours)
        refusals = full_gate(machine, probes, freed_gb=freed, in_the_way=_foreign(large))
        return {
            "runtimes": await survey.describe(self._host_for, survey.servers(self._settings().models.values())),
            "probes": msgspec.structs.asdict(probes) | {"resident_large_gb": round(sum(each.gb for each in large), 2)},
            "load_gate": {"allowed": not refusals, "reasons": list(refusals.values())},
            "model_volume": await trio.to_thread.run_sync(volume, machine.model_dir),
            "read_only": True,
        }

    async def run(self) -> None:
        sweep_at = trio.current_time()
        while True:
            watching = self._builtins or any(model.manage for model in self._settings().models.values())
            if watching and trio.current_time() >= sweep_at:
                with suppress(MinionError):
                    await self._sweep()
                sweep_at = trio.current_time() + SWEEP_S
            elif self.mailbox.lanes:
                await self._serve()
            else:
                await self.mailbox.changed(sweep_at if watching else math.inf)

    @asynccontextmanager
    async def _leased(self, model: Model) -> AsyncIterator[None]:
        async with self._leases.hold(model):
            if await self._find(model) is None:
                await self._order(_Order("auto", model))
            yield

    async def _order(self, order: _Order) -> Outcome:
        if isinstance(host := await self._host_for(order.model), Builtin):
            await host.profile()  # a download must not hold up other models' loads
        return await self.mailbox.ask(order, lane=order)

    async def _serve(self) -> None:
        envelope = await self.mailbox.receive()
        order = envelope.message
        try:
            envelope.reply(await (self._unload_ours(order.model) if order.verb == "unload" else self._load(order)))
        except MinionError as error:
            envelope.fail(error)
            while lane := self.mailbox.lanes.get(order):
                self.mailbox.take(lane).fail(type(error)(error.message))

    async def _load(self, order: _Order) -> Outcome:
        model = order.model
        host = await self._host_for(model)
        async with self._ledger(model) as ledger:
            if resident := await self._find(model):
                return Outcome(False, ours=_is_ours(ledger, model, resident))
            free_pct = await self._make_room(model, host, ledger)
            started = trio.current_time()
            await (self._start(model, host) if isinstance(host, Builtin) else self._load_on_server(model, host, ledger))
        seconds = round(trio.current_time() - started, 2)
        await self._leases.touch(model)
        await self._tell("load", model, ctx=model.context, free_before_pct=free_pct, load_s=seconds, by=order.verb)
        return Outcome(True, seconds=seconds)

    async def _make_room(self, model: Model, host: Host, ledger: Ledger) -> float | None:
        """Pass the gate or raise Busy, having changed nothing. Returns the share of memory that was free."""
        machine = self._settings().machine
        need = model.mem_gb or (OVERHEAD * host.size / GIB if isinstance(host, Builtin) else 0)
        large = await self._large(ledger) if model.manage and not 0 < need <= machine.large_gb else []
        async with AsyncExitStack() as stack:
            in_the_way, leaving = _foreign(large), []
            for each in large:
                if each.ours is None:
                    continue
                if await stack.enter_async_context(self._leases.if_idle(each.ours)):
                    leaving.append((each.ours, each))
                else:
                    in_the_way.append(f"the large model {each.resident.model} is answering")
            probes = await trio.to_thread.run_sync(probe, machine)
            freed = sum(each.gb for _, each in leaving)
            full = full_gate(machine, probes, need_gb=need, freed_gb=freed, in_the_way=in_the_way)
            if refusals := full if model.manage else light_gate(probes, need):
                await self._tell("refused", model, gate=list(refusals))
                raise Busy(f"{model.model} was not loaded: {'; '.join(refusals.values())}")
            for other, each in leaving:
                await self._unload(other, each.resident, ledger, "room")
        return probes.free_pct

    async def _start(self, model: Model, host: Builtin) -> None:
        await host.load()
        self._builtins[host] = model

    async def _load_on_server(self, model: Model, host: Host, ledger: Ledger) -> None:
        owned = Owned(model=model.model, runtime=model.backend, loaded_at=round(time.time()), expires=False)
        owned.base_url, owned.key_env, owned.ttl_s = model.base_url, model.key_env, model.ttl_s
        ledger.ours.pop(ledger.name_of(model) or "", None)
        name = ledger.add(self._name(model), owned)
        # Recorded first: after a crash in the middle, the server would still finish the load.
        await self._ownership.save(ledger)
        await self._leases.touch(model)
        try:
            with trio.fail_after(LOAD_S):
                owned.expires = await host.load()
            resident = await self._find(model)
            if resident is None:
                raise LoadFailed(f"{model.model} is not in memory, though its server said that it had loaded it")
            owned.instance = resident.instance
        except trio.TooSlowError:
            raise LoadFailed(f"{model.model} did not load within {LOAD_S:.0f} s") from None
        except MinionError as error:
            del ledger.ours[name]
            raise LoadFailed(error.message) from error
        finally:
            await self._ownership.save(ledger)

    async def _unload_ours(self, model: Model) -> Outcome:
        async with self._ledger(model) as ledger, self._leases.if_idle(model) as idle:
            found = await self._copies(model)
            if not found:
                await self._forget(model, ledger)
                return Outcome(False)
            resident = next((each for each in found if _is_ours(ledger, model, each)), None)
            if resident is None:
                raise BadInput(f"{model.model} was loaded by another program, so it is left alone")
            if not idle:
                raise Busy(f"{model.model} is answering")
            await self._unload(model, resident, ledger, "manual")
        return Outcome(True)

    async def _unload(self, model: Model, resident: Resident, ledger: Ledger, reason: str) -> None:
        host = await self._host_for(model)
        try:
            with trio.fail_after(UNLOAD_S):
                await host.unload(resident)
                # Servers say yes before it is done, and some when nothing was.
                while any(each.instance == resident.instance for each in await host.residents()):  # noqa: ASYNC110
                    await trio.sleep(POLL_S)
        except (trio.TooSlowError, BackendError) as cause:
            why = cause.message if isinstance(cause, BackendError) else "it is still in memory"
            raise LoadFailed(f"{model.model} could not be unloaded: {why}") from cause
        await self._tell("unload", model, ledger.name_of(model), reason=reason)
        await self._forget(model, ledger)

    async def _sweep(self) -> None:
        for model in list(self._builtins.values()):
            if await self._has_idled(model, model.ttl_s):
                await self._retire(model, Ledger())
        if any(model.manage for model in self._settings().models.values()):
            overdue = [owned for owned in (await self._ownership.read()).ours.values() if await self._is_due(owned)]
            if overdue:
                async with self._ownership.locked() as ledger:
                    await self._retire_overdue(ledger)

    async def _retire_overdue(self, ledger: Ledger) -> None:
        for owned in list(ledger.ours.values()):
            if await self._is_due(owned):
                with suppress(MinionError):
                    await self._retire(owned.entry(), ledger, leave=owned.expires)

    async def _retire(self, model: Model, ledger: Ledger, *, leave: bool = False) -> None:
        """With `leave`, its server was to unload it. If it is still there, another program is using it."""
        async with self._leases.if_idle(model) as idle:
            if not idle:
                return
            resident = next((each for each in await self._copies(model) if _is_ours(ledger, model, each)), None)
            if resident and not leave:
                await self._unload(model, resident, ledger, "idle")
                return
            if leave and not resident:
                await self._tell("unload", model, ledger.name_of(model), reason="idle")
            await self._forget(model, ledger)

    async def _is_due(self, owned: Owned) -> bool:
        return await self._has_idled(owned.entry(), owned.ttl_s + SWEEP_S * owned.expires)

    async def _has_idled(self, model: Model, seconds: float) -> bool:
        idle = await self._leases.idle_s(model)
        if idle is None:
            await self._leases.touch(model)
        return (idle or 0) >= seconds

    async def _forget(self, model: Model, ledger: Ledger) -> None:
        self._builtins.pop(await self._host_for(model), None)
        if name := ledger.name_of(model):
            del ledger.ours[name]
            await self._ownership.save(ledger)

    @asynccontextmanager
    async def _ledger(self, model: Model) -> AsyncIterator[Ledger]:
        if not model.manage:
            yield Ledger()
            return
        async with self._ownership.locked() as ledger:
            await self._retire_overdue(ledger)
            yield ledger

    async def _large(self, ledger: Ledger) -> list[survey.Sighting]:
        settings = self._settings()
        ours = [(owned.entry(), owned.instance) for owned in ledger.ours.values()]
        servers = survey.servers([*settings.models.values(), *(model for model, _ in ours)])
        found = await survey.sightings(self._host_for, servers, ours)
        for host, model in list(self._builtins.items()):
            found += [survey.Sighting(each, model) for each in await host.residents()]
        return [each for each in found if each.is_large(settings.machine)]

    async def _copies(self, model: Model) -> list[Resident]:
        host = await self._host_for(model)
        return [each for each in await host.residents() if host.is_mine(each)]

    async def _find(self, model: Model) -> Resident | None:
        return next(iter(await self._copies(model)), None)

    def _name(self, model: Model) -> str:
        return next((name for name, each in self._settings().models.items() if each == model), model.model)

    async def _tell(self, event: str, model: Model, name: str | None = None, **facts: object) -> None:
        await self._on_event({"event": event, "model": name or self._name(model)} | facts)


def _is_ours(ledger: Ledger, model: Model, resident: Resident) -> bool:
    name = ledger.name_of(model)
    return model.backend == "builtin" or (name is not None and ledger.ours[name].instance in (None, resident.instance))


def _foreign(large: list[survey.Sighting]) -> list[str]:
    return [f"another program's large model, {each.resident.model}, is in memory" for each in large if not each.ours]
