"""`open_runtime()` builds the actor tree and hands out the typed API."""

import copy
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import msgspec
import trio
from msgspec.structs import asdict, replace

from henchmen.actors.backends.discovery import discover
from henchmen.actors.backends.pools import Pools
from henchmen.actors.coordinator import Coordinator
from henchmen.actors.dispatch import Caller
from henchmen.actors.flights import Flights
from henchmen.config.errors import BadInput
from henchmen.config.loading import load_settings, settings_from
from henchmen.config.privacy_map import privacy_class
from henchmen.config.roster import checked
from henchmen.config.settings import Model, Settings
from henchmen.config.typed import nearest
from henchmen.supervisors.crew import Backends, Crew
from henchmen.supervisors.progress import Notify, Progress, ProgressPrinter
from henchmen.supervisors.tree import Supervisor, open_supervisor
from henchmen.tools import TOOLS, classify, extract, grounded, summarize
from henchmen.tools.call import Call
from henchmen.tools.tool import Result, Tool

P = ParamSpec("P")
R = TypeVar("R", bound=Result)


def _method(tool: Tool[P, R]) -> Callable[Concatenate["Runtime", P], Coroutine[Any, Any, R]]:
    async def method(self: "Runtime", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self._run(tool, asdict(tool.arguments(*args, **kwargs)), None)

    method.__name__, method.__doc__ = tool.name, tool.description
    return method


class Runtime:
    """Safe to share between any number of tasks. Cancelling a call withdraws or aborts its requests."""

    classify = _method(classify.TOOL)
    extract = _method(extract.TOOL)
    summarize = _method(summarize.TOOL)
    grounded = _method(grounded.TOOL)

    def __init__(self, prepare: Callable[[], Awaitable[tuple[Settings, Crew]]]) -> None:
        self._prepare = prepare
        self._bulk = False

    def bulk(self) -> Self:
        """The same runtime for background work: its calls give way to all others."""
        view = copy.copy(self)
        view._bulk = True
        return view

    async def call(self, tool: str, arguments: Mapping[str, object], *, progress: Notify | None = None) -> Result:
        """Run a tool by name. `progress` hears how much of a long text has been read."""
        if tool not in TOOLS:
            raise BadInput(f"unknown tool '{tool}'; {nearest(tool, TOOLS)}")
        result: Result = await self._run(TOOLS[tool], arguments, progress)
        return result

    async def _run(self, tool: Tool[..., R], given: Mapping[str, object], progress: Notify | None) -> R:
        await trio.lowlevel.checkpoint()
        arguments = tool.parse(given)
        settings, crew = await self._prepare()
        sensitive = arguments.sensitive
        if not sensitive and arguments.source_path:
            found = await trio.to_thread.run_sync(privacy_class, arguments.source_path, settings.machine.privacy_map)
            sensitive = found not in (None, "low")
        caller = Caller(sensitive=sensitive, bulk=self._bulk)
        route = Coordinator(crew.asker, settings, tool.name, caller)
        result = await tool.run(Call(route, caller, progress), arguments)
        if settings.machine.meta:
            result.meta = msgspec.json.decode(msgspec.json.encode(route.trace))
        return result


class _Setup:
    """The settings for the next call, and the actors, which are built from the first settings that load."""

    def __init__(self, supervisor: Supervisor, pools: Pools, notify: Notify, backend: Backends | None) -> None:
        self._pools = pools
        self._supervisor = supervisor
        self._notify = notify
        self._backend = backend
        self._found: Flights[Model] = Flights(1)
        self._crew: Crew | None = None

    async def using(self, settings: Settings) -> tuple[Settings, Crew]:
        if not settings.models:
            model = replace(await self._found.get(None, self._find), timeout=settings.machine.timeout)
            settings = replace(settings, models={"default": model})
        self._crew = self._crew or Crew(self._supervisor, settings.machine, self._pools, self._notify, self._backend)
        return settings, self._crew

    async def _find(self) -> Model:
        if self._backend:
            return Model(backend="builtin", model="fake")
        model = await discover(self._pools)
        place = f"on {model.backend} at {model.base_url}" if model.base_url else "(built in)"
        self._notify(Progress(f"No model is configured, so using {model.model} {place}"))
        return model


@asynccontextmanager
async def open_runtime(
    config: str | os.PathLike[str] | Settings | None = None,
    *,
    backend: Backends | None = None,
    progress: Notify | None = None,
    reload: bool = False,
) -> AsyncIterator[Runtime]:
    """Open a runtime. Leaving the block ends its tasks, connections and child processes.

    Args:
        config: A file or a `Settings` value. By default, the MINION_* variables and the usual file.
        backend: Stands in for every model, as `henchmen.testing.FakeBackend` does.
        progress: Hears of downloads, loads and the model chosen. By default they are printed to stderr.
        reload: Read the configuration for each call, so that a bad one fails calls and not this function.
    """

    async def read() -> Settings:
        if isinstance(config, Settings):
            return checked(settings_from(msgspec.to_builtins(config)))
        if config is None and backend:
            return Settings()
        return await trio.to_thread.run_sync(load_settings, config)

    fixed = None if reload else await read()

    async def prepare() -> tuple[Settings, Crew]:
        return await setup.using(fixed or await read())

    async with aclosing(Pools()) as pools, open_supervisor() as supervisor:
        setup = _Setup(supervisor, pools, progress or ProgressPrinter(), backend)
        yield Runtime(prepare)
