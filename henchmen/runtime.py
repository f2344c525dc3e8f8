"""`open_runtime()` builds the actor tree and hands out the typed API."""

import copy
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

import msgspec
import trio
from msgspec.structs import asdict, replace

from henchmen import tools
from henchmen.actors.backends.discovery import discover
from henchmen.actors.backends.pools import Pools
from henchmen.actors.flights import Flights
from henchmen.agents.desk import Desk
from henchmen.config.errors import BadInput, MinionError
from henchmen.config.loading import load_settings, settings_from
from henchmen.config.privacy_map import place
from henchmen.config.roster import checked
from henchmen.config.settings import Model, Settings
from henchmen.config.typed import nearest
from henchmen.records.replies import capped
from henchmen.records.usage import record
from henchmen.supervisors.crew import Backends, Crew
from henchmen.supervisors.progress import Notify, Progress, ProgressPrinter
from henchmen.supervisors.tree import Supervisor, open_supervisor
from henchmen.tools import TOOLS
from henchmen.tools.errand import Errand
from henchmen.tools.jobs import Jobs
from henchmen.tools.tool import Arguments, Result, Tool

if TYPE_CHECKING:
    from henchmen.records.store import Store

P = ParamSpec("P")
R = TypeVar("R", bound=Result)


def _method(tool: Tool[P, R]) -> Callable[Concatenate["Runtime", P], Coroutine[Any, Any, R]]:
    async def method(self: "Runtime", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self._run(tool, asdict(tool.arguments(*args, **kwargs)), None)

    method.__name__, method.__doc__ = tool.name, tool.description
    vars(method)["henchmen_tool"] = tool.name  # so that an agent can be given it
    return method


class Runtime:
    """Safe to share between any number of tasks. Cancelling a call withdraws or aborts its requests."""

    lookup = _method(tools.lookup.TOOL)
    classify_table = _method(tools.classify_table.TOOL)
    extract_table = _method(tools.extract_table.TOOL)
    check_document = _method(tools.check_document.TOOL)
    read_redacted = _method(tools.read_redacted.TOOL)
    local_agent = _method(tools.local_agent.TOOL)
    gemini_agent = _method(tools.gemini_agent.TOOL)
    job = _method(tools.job.TOOL)
    classify = _method(tools.classify.TOOL)
    extract = _method(tools.extract.TOOL)
    summarize = _method(tools.summarize.TOOL)
    grounded = _method(tools.grounded.TOOL)
    tag = _method(tools.tag.TOOL)
    same = _method(tools.same.TOOL)
    score = _method(tools.score.TOOL)
    check_claims = _method(tools.check_claims.TOOL)
    translate = _method(tools.translate.TOOL)
    ask = _method(tools.ask.TOOL)
    route_task = _method(tools.route_task.TOOL)
    find_sensitive = _method(tools.find_sensitive.TOOL)
    scan_diff = _method(tools.scan_diff.TOOL)
    commit_message = _method(tools.commit_message.TOOL)
    commit_message_multi = _method(tools.commit_message.MULTI)
    commit_message_staged = _method(tools.commit_message.STAGED)
    commit_message_files = _method(tools.commit_message.FILES)
    classify_file = _method(tools.by_reference.CLASSIFY_FILE)
    extract_file = _method(tools.by_reference.EXTRACT_FILE)
    summarize_file = _method(tools.by_reference.SUMMARIZE_FILE)
    summarize_url = _method(tools.by_reference.SUMMARIZE_URL)
    classify_batch = _method(tools.batches.CLASSIFY_BATCH)
    tag_batch = _method(tools.batches.TAG_BATCH)
    classify_files = _method(tools.batches.CLASSIFY_FILES)
    tag_files = _method(tools.batches.TAG_FILES)
    minion_status = _method(tools.machine.STATUS)
    minion_report = _method(tools.machine.REPORT)
    minion_load = _method(tools.machine.LOAD)
    minion_unload = _method(tools.machine.UNLOAD)
    privacy_class_of = _method(tools.machine.PRIVACY_CLASS_OF)

    def __init__(self, setup: "_Setup") -> None:
        self._setup = setup
        self._bulk = False
        self._jobs = Jobs(setup.supervisor, lambda tool, given, tell: self.call(tool, given, progress=tell))
        setup.listeners.append(self._jobs.hear)

    def bulk(self) -> Self:
        """The same runtime for background work: its calls give way to all others."""
        view = copy.copy(self)
        view._bulk = True
        return view

    async def call(
        self, tool: str, arguments: Mapping[str, object], *, progress: Notify | None = None, piped: Path | None = None
    ) -> Result:
        """Run a tool by name. `progress` hears how much is done, and a source of `-` stands for the file `piped`."""
        if tool not in TOOLS:
            raise BadInput(f"unknown tool '{tool}'; {nearest(tool, TOOLS)}")
        result: Result = await self._run(TOOLS[tool], arguments, progress, piped)
        return result

    async def records(self) -> "Store":
        """What agents have done: sessions, traces, audit events, change sets and receipts."""
        return (await self.desk()).store

    async def desk(self) -> Desk:
        """For Henchmen's own agents."""
        settings, crew = await self._setup.current()
        return Desk(settings, crew.dispatcher, self._setup.store(settings), partial(self._setup.with_models, settings))

    async def reply(self, tool: str, arguments: Mapping[str, object], progress: Notify) -> dict[str, Any]:
        """A call for a client with limited time and context: a slow one gives a job, and a large one names a file."""
        if tool not in TOOLS or not (TOOLS[tool].long or tool == "job"):
            return (await self.call(tool, arguments, progress=progress)).to_json()
        machine = (await self._setup.current())[0].machine
        if tool == "job":
            result = await self.call(tool, arguments, progress=progress)
        else:
            result = await self._jobs.finish_or_hand_over(tool, arguments, machine.job_after_s, progress)
        return await trio.to_thread.run_sync(capped, result.to_json(), machine)

    async def _run(
        self, tool: Tool[..., R], given: Mapping[str, object], progress: Notify | None, piped: Path | None = None
    ) -> R:
        await trio.lowlevel.checkpoint()
        settings, crew = await self._setup.current()
        errand = Errand(
            route=tool.route or "",
            machine=settings.machine,
            crew=crew,
            desk=self.desk,
            jobs=self._jobs,
            piped=piped,
            roster=partial(self._setup.with_models, settings),
            bulk=self._bulk,
            notify=progress,
        )
        try:
            arguments = tool.parse(given)
            errand.unmask = getattr(arguments, "unmask", False)
            errand.sensitive = await _is_sensitive(arguments, settings)
            return await tool.run(errand, arguments)
        except MinionError as error:
            await errand.log_failure(error)
            raise


async def _is_sensitive(arguments: Arguments, settings: Settings) -> bool:
    sensitive, path = getattr(arguments, "sensitive", True), getattr(arguments, "source_path", "")
    if sensitive or not path:
        return sensitive
    placed = await trio.to_thread.run_sync(place, path, settings.machine.privacy_map)
    return placed.map != "absent" and placed.privacy != "low"


class _Setup:
    """The settings for the next call, and the actors, which are built from the first settings that load."""

    def __init__(
        self,
        read: Callable[[], Awaitable[Settings]],
        supervisor: Supervisor,
        pools: Pools,
        notify: Notify,
        backend: Backends | None,
    ) -> None:
        self._read = read
        self._pools = pools
        self.supervisor = supervisor
        self.listeners = [notify]
        self._backend = backend
        self._found: Flights[Model] = Flights(1)
        self._crew: Crew | None = None
        self._store: Store | None = None

    async def current(self) -> tuple[Settings, Crew]:
        settings = await self._read()
        self._crew = self._crew or Crew(self.supervisor, settings, self._pools, self._notify, record, self._backend)
        self._crew.settings = settings
        return settings, self._crew

    def store(self, settings: Settings) -> "Store":
        from henchmen.records.store import Store

        # An app's tests leave nothing in its user's records.
        path = settings.agent.database or (None if self._backend else Path(settings.machine.state_dir, "agents.db"))
        self._store = self._store or Store(Path(path).expanduser() if path else None)
        return self._store

    async def aclose(self) -> None:
        if self._store:
            await self._store.database.aclose()

    async def with_models(self, settings: Settings) -> Settings:
        if settings.models:
            return settings
        model = replace(await self._found.get(None, self._find), timeout=settings.machine.timeout)
        return replace(settings, models={"default": model})

    def _notify(self, progress: Progress) -> None:
        for listener in self.listeners:
            listener(progress)

    async def _find(self) -> Model:
        if self._backend:
            return Model(backend="builtin", model="fake")
        model = await discover(self._pools)
        where = f"on {model.backend} at {model.base_url}" if model.base_url else "(built in)"
        self._notify(Progress(f"No model is configured, so using {model.model} {where}"))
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

    async def current() -> Settings:
        return fixed or await read()

    async with (
        aclosing(Pools()) as pools,
        open_supervisor() as supervisor,
        aclosing(_Setup(current, supervisor, pools, progress or ProgressPrinter(), backend)) as setup,
    ):
        yield Runtime(setup)
