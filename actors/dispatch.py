"""The one path from a request to a model: privacy gate, context limit, shared flights, then its server's actor."""

import hashlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from henchmen.actors.backends.base import Backend, Profile, Reply, Request
from henchmen.actors.callers import Caller, Spent
from henchmen.actors.flights import Flights
from henchmen.actors.model_server import Job, ModelServer
from henchmen.actors.tokens import estimate_tokens
from henchmen.config.errors import InputTooLong, Privacy, SchemaError
from henchmen.config.roster import identity
from henchmen.config.settings import Model

T = TypeVar("T")

PROFILE_LIFETIME_S = 60.0
_TURN_TOKENS = 6
_TEMPLATE_TOKENS = 48  # some chat templates add a header of their own
_ANSWER_ROOM = 512  # a cap above this may be lowered to fit the context


@dataclass(frozen=True)
class _Link:
    backend: Backend
    profile: Profile
    server: ModelServer
    name: str


class Dispatcher:
    def __init__(
        self, connect: Callable[[Model], Awaitable[Backend]], server_for: Callable[[Model], ModelServer], cache: int
    ) -> None:
        self.spent: defaultdict[Model, Spent] = defaultdict(Spent)
        self._connect = connect
        self._server_for = server_for
        self._links: Flights[_Link] = Flights(256, PROFILE_LIFETIME_S)
        self._replies: Flights[Reply] = Flights(cache)

    async def profile(self, caller: Caller, model: Model) -> Profile:
        return (await self._link(caller, model)).profile

    async def send(self, caller: Caller, model: Model, request: Request, read: Callable[[Reply], T]) -> T:
        """Send `request` and `read` the reply. A reply that `read` rejects is not remembered."""
        link = await self._link(caller, model)
        fitted = _fitted(request, model, link.profile)
        job = Job(model, link.name, link.backend, link.profile, fitted, caller.bulk, caller.sending)

        async def ask() -> Reply:
            reply = await link.server.ask(job)
            self.spent[model].add(reply)
            (caller.cloud if model.cloud or link.profile.elsewhere else caller.local).add(reply)
            return reply

        if request.fresh:
            return read(await ask())
        key = model, hashlib.sha256(msgspec.msgpack.encode(request)).digest()
        reply = await self._replies.get(key, ask)
        try:
            return read(reply)
        except SchemaError:
            self._replies.forget(key)
            raise

    async def _link(self, caller: Caller, model: Model) -> _Link:
        async def open_link() -> _Link:
            backend = await self._connect(model)
            return _Link(backend, await backend.profile(), self._server_for(model), identity(model)[1])

        if caller.sensitive and model.cloud:
            raise Privacy(f"{model.model} is a cloud model, and the call is sensitive")
        link = await self._links.get(model, open_link)
        if caller.sensitive and link.profile.elsewhere:
            raise Privacy(
                f"the call is sensitive, and {model.model} is not known to be local: {link.profile.elsewhere}"
            )
        return link


def _fitted(request: Request, model: Model, profile: Profile) -> Request:
    """Refuse here what a server might cut without saying so."""
    texts = [request.decision.text] if request.decision else [message.content for message in request.messages]
    if request.tools:
        texts.append(
            request.tools.decode() + "".join(call.arguments for each in request.messages for call in each.calls)
        )
    size = estimate_tokens("".join(texts)) + _TURN_TOKENS * len(texts) + _TEMPLATE_TOKENS
    room = profile.context - size
    needed = min(request.max_tokens, _ANSWER_ROOM, profile.context // 4)
    if room < needed:
        text = max(map(estimate_tokens, texts))
        limit = max(text + room - needed, 0)
        raise InputTooLong(
            f"the text is about {text:,} tokens, and {model.model} has room for about {limit:,} of them in its"
            f" context of {profile.context:,}; send less, or give the model a larger context",
            share=limit / text,
        )
    return request if request.max_tokens <= room else replace(request, max_tokens=room)
