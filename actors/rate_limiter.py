"""The actor that holds the requests-per-minute counters."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import trio
from msgspec import Struct

from henchmen.actors.mailbox import Mailbox
from henchmen.actors.shared_state import update_stamps
from henchmen.config.errors import MinionError, RateLimited
from henchmen.config.roster import identity
from henchmen.config.settings import Model

WINDOW_S = 60.0


class _Permit(Struct, frozen=True):
    key: str
    rpm: int | None  # None only asks for the count


class RateLimiter:
    """With a state folder, the counts are shared by every process that uses it."""

    def __init__(self, state_dir: Path | None) -> None:
        self.mailbox: Mailbox[_Permit, float] = Mailbox()
        self._state_dir = state_dir
        self._stamps: defaultdict[str, list[float]] = defaultdict(list)

    async def permit(self, model: Model) -> None:
        """Count one request, or raise RateLimited without counting it."""
        if rpm := model.limits.rpm:
            wait = await self.mailbox.ask(_Permit(" ".join(identity(model)), rpm))
            if wait:
                message = f"{model.model} is at its limit of {rpm} requests a minute; try again in {wait:.0f} s"
                raise RateLimited(message, retry_after=wait)

    async def used(self, model: Model) -> int:
        """Requests in the last minute."""
        return int(await self.mailbox.ask(_Permit(" ".join(identity(model)), None)))

    async def run(self) -> None:
        while True:
            envelope = await self.mailbox.receive()
            permit = envelope.message
            count = partial(_count, permit.rpm)
            with envelope.scope:
                try:
                    if self._state_dir:
                        envelope.reply(await update_stamps(self._state_dir, permit.key, count))
                    else:
                        envelope.reply(count(self._stamps[permit.key], trio.current_time()))
                except MinionError as error:
                    envelope.fail(error)


def _count(rpm: int | None, stamps: list[float], now: float) -> float:
    """Add `now` and return 0, or return the seconds until there is room."""
    # A stamp from the future means that the clock was set back.
    stamps[:] = [min(stamp, now) for stamp in stamps if stamp + WINDOW_S > now]
    if rpm is None:
        return len(stamps)
    if len(stamps) >= rpm:
        return stamps[-rpm] + WINDOW_S - now
    stamps.append(now)
    return 0
