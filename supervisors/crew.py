"""The actors of one runtime, each started under the supervisor when it is first needed."""

from collections.abc import Callable
from pathlib import Path

from henchmen.actors.asking import Asker
from henchmen.actors.backends.base import Backend
from henchmen.actors.backends.pools import Pools
from henchmen.actors.backends.table import connect
from henchmen.actors.dispatch import Dispatcher
from henchmen.actors.model_server import ModelServer
from henchmen.actors.rate_limiter import RateLimiter
from henchmen.actors.shared_state import FileTurn
from henchmen.config.roster import identity
from henchmen.config.settings import Machine, Model
from henchmen.supervisors.engine.builtin import Builtin
from henchmen.supervisors.progress import Notify
from henchmen.supervisors.tree import Supervisor

Backends = Callable[[Model], Backend]


class Crew:
    """With `backends` standing in for every server, nothing is shared with other processes."""

    def __init__(
        self, supervisor: Supervisor, machine: Machine, pools: Pools, notify: Notify, backends: Backends | None
    ) -> None:
        self._supervisor = supervisor
        self._pools = pools
        self._notify = notify
        self._backends = backends
        self._cache_dir = Path(machine.cache_dir).expanduser()
        self._state_dir = None if backends else Path(machine.state_dir).expanduser()
        self._servers: dict[str, ModelServer] = {}
        self._builtins: dict[tuple[object, ...], Builtin] = {}
        self._limiter = supervisor.start("the rate limiter", RateLimiter(self._state_dir))
        self.asker = Asker(Dispatcher(self._connect, self._server_for, machine.cache_entries))

    async def _connect(self, model: Model) -> Backend:
        if self._backends:
            return self._backends(model)
        if model.backend != "builtin":
            return await connect(self._pools, model)
        key = model.model, model.kind, model.context, model.parallel, model.think, model.constrain
        if key not in self._builtins:
            builtin = Builtin(model, self._cache_dir, self._pools, self._notify)
            self._builtins[key] = self._supervisor.start(f"the built-in model {model.model}", builtin)
        return self._builtins[key]

    def _server_for(self, model: Model) -> ModelServer:
        server, name = identity(model)
        builtin = model.backend == "builtin"
        # Hosted models and encoders never make room for one another, so each has a queue of its own.
        alone = model.cloud or (builtin and model.kind == "decision")
        key = f"{server} {name}" if alone else server
        if key not in self._servers:
            turn = FileTurn(self._state_dir, server) if self._state_dir and not (alone or builtin) else None
            self._servers[key] = self._supervisor.start(f"the queue for {key}", ModelServer(self._limiter, turn))
        return self._servers[key]
