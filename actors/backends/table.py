"""Which backend speaks to which kind of server."""

from collections.abc import Callable

from henchmen.actors.backends.base import Backend
from henchmen.actors.backends.http import Http
from henchmen.actors.backends.lmstudio import LMStudio
from henchmen.actors.backends.ollama import Ollama, is_ollama
from henchmen.actors.backends.openai import OpenAI
from henchmen.actors.backends.pools import Pools
from henchmen.actors.backends.systemone import SystemOne
from henchmen.config.settings import Model

_BACKENDS: dict[str, Callable[[Http, Model], Backend]] = {
    "lmstudio": LMStudio,
    "ollama": Ollama,
    "openai-compat": OpenAI,
    "systemone": SystemOne,
}


async def connect(pools: Pools, model: Model) -> Backend:
    http = Http(pools, model)
    await http.pin()
    # Only Ollama's own API lets us stop it from forwarding or cutting a prompt.
    if model.backend == "openai-compat" and not model.cloud and await is_ollama(http):
        return Ollama(http, model)
    return _BACKENDS[model.backend](http, model)
