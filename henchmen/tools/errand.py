"""One use of a tool. It makes calls, each with a route, a trace and a line in the usage log of its own."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import trio

from henchmen.actors.callers import Caller
from henchmen.actors.coordinator import Coordinator, Trace
from henchmen.config.errors import BadConfig, Down, LoadFailed, MinionError, Privacy, RateLimited
from henchmen.config.settings import Machine, Settings
from henchmen.records.usage import call_line, record
from henchmen.supervisors.crew import Crew
from henchmen.supervisors.progress import Notify, Progress
from henchmen.tools.call import Call, in_thread
from henchmen.tools.tool import Result, check_text

R = TypeVar("R", bound=Result)

# After one of these, every further item would meet the same.
STOPS = (Down, RateLimited, Privacy, BadConfig, LoadFailed)


@dataclass(kw_only=True)
class Errand:
    route: str
    machine: Machine
    crew: Crew
    roster: Callable[[], Awaitable[Settings]]  # with no model configured, this looks for one
    bulk: bool
    notify: Notify | None
    sensitive: bool = True
    unmask: bool = False
    by_reference: bool = False  # whether the caller never had the text
    logged: bool = False

    async def read(self, path: str | Path) -> str:
        from henchmen.sources.files import read_file

        return await self.private(await in_thread(read_file, path, self.machine))

    async def private(self, text: str) -> str:
        """Take in text from this machine. Secrets are masked before a model sees them, so no answer can hold one."""
        from henchmen.checks.secrets import mask_secrets

        self.sensitive = self.by_reference = True
        return text if self.unmask else await in_thread(mask_secrets, text)

    async def call(self, work: Callable[[Call], Awaitable[R]], chars: int) -> R:
        return await self._call(work, chars, Caller(sensitive=self.sensitive, bulk=self.bulk), self.notify)

    async def each(
        self, texts: Sequence[str | MinionError], work: Callable[[Call, str], Awaitable[R]]
    ) -> list[R | MinionError]:
        """A call for each text, all offered at once so that servers can group them. The outcomes keep their order."""
        outcomes: dict[int, R | MinionError] = {}
        waiting: dict[int, tuple[Caller, trio.CancelScope]] = {}
        stops: list[MinionError] = []

        def stop(index: int, error: MinionError) -> None:
            waiting.pop(index, None)
            if isinstance(error, STOPS):
                stops.append(error)
                # A request that is already with a model is paid for, and may finish.
                for caller, scope in waiting.values():
                    if not caller.sending.count:
                        scope.cancel()

        async def run(index: int, text: str, caller: Caller, scope: trio.CancelScope) -> None:
            with scope:
                try:
                    check_text("the text", text)
                    outcomes[index] = await self._call(
                        lambda call: work(call, text), len(text), caller, None, partial(stop, index)
                    )
                except MinionError as error:
                    outcomes[index] = error
                    stop(index, error)
            waiting.pop(index, None)
            if self.notify:
                self.notify(Progress("Working through the items", len(outcomes), len(texts)))

        await self.roster()
        async with trio.open_nursery() as nursery:
            for index, text in enumerate(texts):
                if isinstance(text, MinionError):
                    outcomes[index] = text
                elif not stops:
                    waiting[index] = Caller(sensitive=self.sensitive, bulk=True), trio.CancelScope()
                    nursery.start_soon(run, index, text, *waiting[index])
                    await trio.lowlevel.checkpoint()  # tasks that start together run in any order
        return [outcomes[index] if index in outcomes else _not_attempted(stops[0]) for index in range(len(texts))]

    async def log_failure(self, error: MinionError) -> None:
        """For an errand that failed before it made a call."""
        if self.route and not self.logged:
            line = call_line(Trace(tool=self.route), Caller(sensitive=self.sensitive), error=error.code)
            await record(self.machine.log, line)

    async def _call(
        self,
        work: Callable[[Call], Awaitable[R]],
        chars: int,
        caller: Caller,
        notify: Notify | None,
        on_error: Callable[[MinionError], None] | None = None,
    ) -> R:
        trace, started = Trace(tool=self.route), trio.current_time()

        async def log(**facts: object) -> None:
            self.logged = True
            latency = round(trio.current_time() - started, 3)
            await record(self.machine.log, call_line(trace, caller, chars=chars, latency_s=latency, **facts))

        try:
            result = await work(Call(Coordinator(self.crew.asker, await self.roster(), trace, caller), caller, notify))
        except MinionError as error:
            if on_error:
                on_error(error)
            await log(error=error.code)
            raise
        if self.machine.log:
            replied = len(msgspec.json.encode(result.to_json()))
            await log(**({"read_chars": chars, "reply_chars": replied} if self.by_reference else {}))
        if self.machine.meta:
            result.meta = msgspec.json.decode(msgspec.json.encode(trace))
        return result


def _not_attempted(cause: MinionError) -> MinionError:
    error = copy.copy(cause)
    error.args = (f"not attempted: {cause.message}",)
    return error
