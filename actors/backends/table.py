"""Which backend speaks to which kind of server."""

from collections.abc import Callable

from henchmen.actors.backends.base import Backend, Host
from henchmen.actors.backends.http import Http, OnQuota
from henchmen.actors.backends.lmstudio import LMStudio, LMStudioHost
from henchmen.actors.backends.ollama import Ollama, is_ollama
from henchmen.actors.backends.openai import OpenAI
from henchmen.actors.backends.pools import Pools
from henchmen.actors.backends.router import Router
from henchmen.actors.backends.systemone import SystemOne
from henchmen.config.settings import Model

_BACKENDS: dict[str, Callable[[Http, Model], Backend]] = {
    "lmstudio": LMStudio,
    "ollama": Ollama,
    "openai-compat": OpenAI,
    "systemone": SystemOne,
}
_HOSTS: dict[str, Callable[[Http, Model], Host]] = {"lmstudio": LMStudioHost, "ollama": Ollama, "openai-compat": Router}


async def connect(pools: Pools, model: Model, on_quota: OnQuota) -> Backend:
    http = Http(pools, model, on_quota=on_quota)
    return _BACKENDS[await _protocol(http, model)](http, model)


async def connect_host(pools: Pools, model: Model) -> Host:
    http = Http(pools, model)
    return _HOSTS[await _protocol(http, model)](http, model)


async def _protocol(http: Http, model: Model) -> str:
    await http.pin()
    # Only Ollama's own API lets us stop it from forwarding or cutting a prompt.
    disguised = model.backend == "openai-compat" and not model.cloud and await is_ollama(http)
    return "ollama" if disguised else model.backend
