"""A built-in model as an actor that owns its files and process, and as the backend that reaches it."""

import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import trio
from msgspec.structs import replace

from henchmen.actors.backends.base import Profile, Reply, Request
from henchmen.actors.backends.http import Http
from henchmen.actors.backends.openai import OpenAI
from henchmen.actors.backends.pools import Pools
from henchmen.actors.mailbox import Mailbox
from henchmen.config.errors import Down, LoadFailed, MinionError
from henchmen.config.settings import DEFAULT_CONTEXT, Model
from henchmen.supervisors.engine.process import open_child
from henchmen.supervisors.engine.store import place_of
from henchmen.supervisors.progress import Notify, Progress

LOAD_S = 600.0
ENCODER_CONTEXT = 1_000_000  # it reads in windows, so any text fits

Send = Callable[[Request], Awaitable[Reply]]


class Builtin:
    """It starts on the first message. A download goes on when the caller that began it leaves."""

    def __init__(self, model: Model, cache_dir: Path, pools: Pools, notify: Notify) -> None:
        self.mailbox: Mailbox[None, Profile] = Mailbox()
        self._model = model
        self._cache_dir = cache_dir
        self._pools = pools
        self._notify = notify
        self._send: Send | None = None

    async def profile(self) -> Profile:
        return await self.mailbox.ask(None)

    async def ready(self) -> None:
        if self._send is None:
            await self.mailbox.ask(None)

    async def send(self, request: Request) -> Reply:
        if self._send is None:
            raise Down(f"the process of {self._model.model} ended, and is being restarted")
        return await self._send(request)

    async def run(self) -> None:
        encoder = self._model.kind == "decision"
        while True:
            while not self.mailbox.lanes:
                await self.mailbox.changed()
            try:
                place = await self._fetched(encoder)
                await (self._run_encoder(place) if encoder else self._run_engine(place))
            except MinionError as error:
                self.mailbox.fail_all(error)
            finally:
                self._send = None

    async def _fetched(self, encoder: bool) -> Path:
        name = self._model.model
        place = await trio.to_thread.run_sync(lambda: place_of(name, self._cache_dir, encoder=encoder))
        if not await trio.Path(place).exists():
            orders = {"name": name, "folder": str(place if encoder else place.parent), "encoder": encoder}
            async with open_child(f"{__package__}.fetch", orders) as child:
                await child.until_ready(f"cannot fetch {name}", self._notify)
        return place

    async def _run_engine(self, file: Path) -> NoReturn:
        model, key = self._model, secrets.token_urlsafe(32)
        orders = {"path": str(file), "name": model.model, "key": key}
        sizes = {"context": model.context or DEFAULT_CONTEXT, "parallel": model.parallel or 1}
        self._notify(Progress(f"Loading the built-in model {model.model}"))
        async with open_child(f"{__package__}.serve", {**orders, **sizes}) as child:
            with trio.move_on_after(LOAD_S) as loading:
                address = await child.until_ready(f"cannot load {file}", self._notify)
            if loading.cancelled_caught:
                raise LoadFailed(f"{model.model} did not load within {LOAD_S:.0f} s")
            served = replace(model, base_url=f"{address}/v1")
            backend = OpenAI(Http(self._pools, served, key), served)
            profile = await backend.profile()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._answer, profile, backend.send)
                await child.until_exit()
                self._send = None
                nursery.cancel_scope.cancel()
        raise ChildProcessError(f"the process of {model.model} ended")

    async def _run_encoder(self, folder: Path) -> NoReturn:
        def load() -> Callable[[Request], Reply]:
            from henchmen.supervisors.engine.encoder import Encoder  # slow to import, and seldom needed

            decide = Encoder(folder).decide
            return lambda request: decide(request.decision)  # type: ignore[arg-type]

        try:
            decide = await trio.to_thread.run_sync(load, abandon_on_cancel=True)
        except Exception as cause:
            raise LoadFailed(f"cannot load {folder}: {cause}") from cause
        await self._answer(
            Profile(context=ENCODER_CONTEXT),
            lambda request: trio.to_thread.run_sync(decide, request, abandon_on_cancel=True),
        )

    async def _answer(self, profile: Profile, send: Send) -> NoReturn:
        self._send = send
        while True:
            (await self.mailbox.receive()).reply(profile)
