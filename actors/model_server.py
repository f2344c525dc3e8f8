"""The actor in front of one model server. It alone decides which request goes next."""

import math
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext

import trio
from msgspec import Struct

from henchmen.actors.backends.base import Backend, Profile, Reply, Request
from henchmen.actors.mailbox import Envelope, Lane, Mailbox
from henchmen.actors.rate_limiter import RateLimiter
from henchmen.actors.shared_state import Turn
from henchmen.config.errors import BackendError, MinionError, RateLimited
from henchmen.config.settings import Model

WAIT_LIMIT_S = 30.0  # this often, whatever has waited longest goes next
LINGER_S = 0.05  # time for a follow-up request, or a withdrawn vote, to arrive before a swap
TURN_S = 10.0  # how long a busy process keeps the server while another process waits
RETRIES_ON_429 = 2
MAX_BACKOFF_S = 10.0


class Job(Struct, frozen=True):
    model: Model
    name: str  # the same for every spelling of the model
    backend: Backend
    profile: Profile
    request: Request
    bulk: bool = False
    sending: AbstractContextManager[object] = nullcontext()  # entered while the request is under way


# Keeps a model in memory, loading it first if need be. That is outside the request's deadline.
Lease = Callable[[Model], AbstractAsyncContextManager[object]]


class ModelServer:
    """Never has two models in flight. Prefers single calls, then the resident model, then the cached prefix."""

    def __init__(self, limiter: RateLimiter, turn: Turn | None = None, lease: Lease = nullcontext) -> None:
        self.mailbox: Mailbox[Job, Reply] = Mailbox()
        self._limiter = limiter
        self._turn = turn
        self._lease = lease
        self._resident: str | None = None
        self._prefix = 0
        self._warm = False
        self._running = 0
        self._quiet_at = -math.inf
        self._oldest_at = math.inf
        self._turn_ends: float | None = None

    async def ask(self, job: Job) -> Reply:
        return await self.mailbox.ask(job, lane=(job.name, job.request.prefix, job.bulk), bulk=job.bulk)

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as requests:
                while True:
                    await self._step(requests)
        finally:
            self._running = 0
            self._end_turn()

    async def _step(self, requests: trio.Nursery) -> None:
        now = trio.current_time()
        if not self.mailbox.lanes:
            self._oldest_at = math.inf
            if not self._running and now >= self._quiet_at:
                self._end_turn()
            await self.mailbox.changed(self._quiet_at if now < self._quiet_at else math.inf)
            return

        self._oldest_at = min(self._oldest_at, now + WAIT_LIMIT_S)
        overdue = now >= self._oldest_at
        lane = min(self.mailbox.lanes.values(), key=_waiting_since if overdue else self._preference)
        job = lane.first
        swap = self._resident not in (None, job.name)
        # A cold model gets one request first, or the server may load a copy for each.
        if self._running and (swap or self._running >= (job.profile.parallel if self._warm else 1)):
            await self.mailbox.changed()
        elif swap and now < self._quiet_at:
            await self.mailbox.changed(self._quiet_at)
        elif self._turn and (self._turn_ends is None or now >= self._turn_ends):
            await self._renew_turn(self._turn)
        else:
            if overdue:
                self._oldest_at = now + WAIT_LIMIT_S
            self._warm = not swap and (self._warm or job.profile.loaded)
            self._resident, self._prefix = job.name, job.request.prefix
            self._running += 1
            requests.start_soon(self._serve, self.mailbox.take(lane))

    def _preference(self, lane: Lane[Job, Reply]) -> tuple[bool, bool, bool, float]:
        job = lane.first
        return job.bulk, job.name != self._resident, job.request.prefix != self._prefix, lane.since

    async def _renew_turn(self, turn: Turn) -> None:
        try:
            if self._turn_ends is None or await turn.wanted():
                while self._running:
                    await self.mailbox.changed()
                self._end_turn()
                await turn.acquire()
            self._turn_ends = trio.current_time() + TURN_S
        except MinionError as error:
            self.mailbox.fail_all(error)

    def _end_turn(self) -> None:
        self._turn_ends = None
        self._warm = False
        if self._turn:
            self._turn.release()

    async def _serve(self, envelope: Envelope[Job, Reply]) -> None:
        job, failed = envelope.message, True
        with envelope.scope:
            try:
                with job.sending:
                    async with self._lease(job.model):
                        reply = await self._send(job)
                envelope.reply(reply)
                self._warm, failed = True, False
            except MinionError as error:
                envelope.fail(error)
            except Exception as cause:
                # A fault in one request is that caller's alone.
                error_ = BackendError(f"the backend of {job.model.model} raised {type(cause).__name__}")
                error_.__cause__ = cause
                envelope.fail(error_)
        if failed and job.bulk:
            await trio.sleep(LINGER_S)  # time for the rest of its batch to be withdrawn
        self._running -= 1
        self._quiet_at = trio.current_time() + LINGER_S
        self.mailbox.wake()

    async def _send(self, job: Job) -> Reply:
        retries = 0
        while True:
            await self._limiter.permit(job.model)
            try:
                with trio.move_on_after(job.model.deadline):
                    return await job.backend.send(job.request)
                raise BackendError(f"{job.model.model} gave no full answer within {job.model.deadline:g} s")
            except RateLimited as refusal:
                if retries == RETRIES_ON_429:
                    raise
                await trio.sleep(min(2**retries if refusal.retry_after is None else refusal.retry_after, MAX_BACKOFF_S))
                retries += 1


def _waiting_since(lane: Lane[Job, Reply]) -> tuple[bool, bool, bool, float]:
    return False, False, False, lane.since
