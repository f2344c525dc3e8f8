"""What a running tool has to hand: its route, and ways to deal with long text."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from henchmen.actors.callers import Caller
from henchmen.actors.coordinator import Coordinator
from henchmen.actors.fan_out import fan_out
from henchmen.actors.questions import Writing
from henchmen.checks.passages import parts
from henchmen.config.errors import InputTooLong, SchemaError
from henchmen.supervisors.progress import Notify, Progress

T = TypeVar("T")

MIN_PART_CHARS = 200
_INLINE_CHARS = 4000  # below this, a thread costs more than the work


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await trio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)


class Call:
    def __init__(self, route: Coordinator, caller: Caller, notify: Notify | None) -> None:
        self.route = route
        self._caller = caller
        self._notify = notify
        self._parts = self._parts_read = 0

    async def compute(self, text: str, work: Callable[[], T]) -> T:
        """Run `work`, whose cost grows with `text`, without holding up the event loop."""
        return work() if len(text) < _INLINE_CHARS else await in_thread(work)

    async def write(self, writing: Writing[T], again: Callable[[SchemaError], tuple[Writing[T], str] | None]) -> T:
        """An answer that fails its check gets one more try, if `again` gives a question and a note for it."""
        try:
            return await self.route.write(writing)
        except SchemaError as error:
            failure, retry = error.code, again(error)
            if retry is None:
                raise
        answer = await self.route.write(*retry)
        self.route.trace.retry_repaired = True
        self.route.trace.check_failures.append(failure)
        return answer

    async def write_twice(self, writing: Writing[T]) -> T:
        """The second try, if there is need of one, hears what was wrong with the first."""
        return await self.write(writing, lambda error: (writing, f"\n(A first try was rejected: {error.message}.)"))

    async def in_parts(self, text: str, work: Callable[[str], Awaitable[T]]) -> list[T]:
        """`work` on the whole text or, where a model has no room for that, on each part of it."""
        try:
            return [await work(text)]
        except InputTooLong as error:
            return await self.split(text, error, work)

    async def split(self, text: str, error: InputTooLong, work: Callable[[str], Awaitable[T]]) -> list[T]:
        """`work` on each part of a text that `error` refused."""
        longest = int(len(text) * min(error.share, 0.8) * 0.9)
        if longest < MIN_PART_CHARS:
            raise error
        return await self.in_pieces(await self.compute(text, lambda: parts(text, longest)), work)

    async def in_pieces(self, pieces: list[str], work: Callable[[str], Awaitable[T]]) -> list[T]:
        """`work` on each piece, or on its parts."""
        if len(pieces) == 1:
            return await self.in_parts(pieces[0], work)
        self._caller.bulk = True
        self._parts += len(pieces)

        async def read(piece: str) -> list[T]:
            results = await self.in_parts(piece, work)
            self._parts_read += 1
            if self._notify:
                self._notify(Progress("Reading the text in parts", self._parts_read, self._parts))
            return results

        return [result for results in await fan_out(pieces, read) for result in results]
