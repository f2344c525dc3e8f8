"""Ollama's native API. Its OpenAI-style one cannot set the context, and cuts long prompts silently."""

import re
from typing import Any

from msgspec import Raw, Struct

from henchmen.actors.backends.base import Message, Profile, Reply, Request, Resident
from henchmen.actors.backends.http import Http
from henchmen.actors.backends.openai import TOP_TOKENS, Logprobs, WireCall, first_tokens, tool_calls
from henchmen.config.errors import SchemaError
from henchmen.config.settings import DEFAULT_CONTEXT, Model


class _Message(Struct):
    content: str = ""
    thinking: str = ""
    tool_calls: list[WireCall] | None = None


class _Chat(Struct):
    error: Any = None
    message: _Message | None = None
    done: bool = False
    done_reason: str = ""
    logprobs: list[Logprobs] | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class _Shown(Struct):
    remote_host: str = ""
    model_info: dict[str, Any] | None = None


class _Version(Struct):
    version: str


class Installed(Struct):
    name: str
    size: int = 0
    remote_host: str = ""
    context_length: int = 0


class _Installed(Struct):
    models: list[Installed] | None


class _Capabilities(Struct):
    capabilities: tuple[str, ...] = ()


def is_cloud_name(name: str) -> bool:
    return bool(re.search(r":([^/]*-)?cloud$", name, re.IGNORECASE))


async def is_ollama(http: Http) -> bool:
    return await http.look_up("/api/version", _Version) is not None


async def chat_models(http: Http) -> list[tuple[str, int, bool]]:
    """Name, size and whether it is loaded, for each model here that can chat."""
    installed = await http.look_up("/api/tags", _Installed)
    running = await http.look_up("/api/ps", _Installed)
    loaded = {model.name for model in (running and running.models) or ()}
    found = []
    for model in (installed and installed.models) or ():
        if not model.remote_host and not is_cloud_name(model.name):
            shown = await http.look_up("/api/show", _Capabilities, {"model": model.name})
            if shown and "completion" in shown.capabilities and "embedding" not in shown.capabilities:
                found.append((model.name, model.size, model.name in loaded))
    return found


class Ollama:
    def __init__(self, http: Http, model: Model) -> None:
        self._http = http
        self._model = model
        # One value for every request, because Ollama reloads the model when it changes.
        self._context = model.context or DEFAULT_CONTEXT * (2 if model.kind == "reasoning" else 1)
        self._name = model.model

    async def profile(self) -> Profile:
        model = self._model
        forwarded = is_cloud_name(model.model)
        shown = None if forwarded else await self._http.look_up("/api/show", _Shown, {"model": model.model})
        forwarded = forwarded or bool(shown and shown.remote_host)
        if not (model.cloud or forwarded or model.model.endswith(":local")):
            # With this suffix Ollama itself refuses to forward, should the model change under us.
            self._name = f"{model.model}{'' if ':' in model.model.rpartition('/')[2] else ':latest'}:local"
        if model.manage:
            # Asking for another context would reload what another program may have loaded.
            running = (await self._http.listing("/api/ps", _Installed)).models or ()
            self._context = next((e.context_length for e in running if self._is_named(e.name)), 0) or self._context
        facts = (shown and shown.model_info) or {}
        trained = facts.get(f"{facts.get('general.architecture')}.context_length")
        return Profile(
            context=min(self._context, trained) if isinstance(trained, int) else self._context,
            parallel=model.parallel or 1,
            continues=True,
            elsewhere="Ollama forwards it to a hosted service" if forwarded else "",
        )

    async def send(self, request: Request) -> Reply:
        model = self._model
        options: dict[str, float] = {"num_predict": request.max_tokens}
        body: dict[str, object] = {"messages": request.messages}
        if request.tools:
            body = {"messages": [_wire(message) for message in request.messages], "tools": Raw(request.tools)}
        if model.kind == "fast":
            # The default penalty on repeats works against copying from the text.
            options |= {"temperature": request.temperature or 0, "repeat_penalty": 1}
        if model.kind == "fast" or model.think is not None:
            body["think"] = bool(model.think)
        if request.effort:
            body["think"] = request.effort != "none" and request.effort
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": TOP_TOKENS}
        if (request.schema or request.any_json) and model.constrain != "none":
            body["format"] = Raw(request.schema) if request.schema and model.constrain == "json_schema" else "json"

        chat = await self._chat(body, options)
        if not chat.done or chat.message is None:
            raise SchemaError(f"the reply of {model.model} is incomplete: Ollama stopped it, as it does on repetition")
        return Reply(
            text=chat.message.content,
            thinking=chat.message.thinking,
            calls=tool_calls(chat.message.tool_calls),
            cut=chat.done_reason == "length",
            first_tokens=first_tokens(chat.logprobs),
            prompt_tokens=chat.prompt_eval_count,
            completion_tokens=chat.eval_count,
        )

    def is_mine(self, resident: Resident) -> bool:
        return self._is_named(resident.model)

    async def residents(self) -> list[Resident]:
        running = await self._http.listing("/api/ps", _Installed)
        return [Resident(each.name, each.name, each.size) for each in running.models or ()]

    async def installed(self) -> list[str]:
        return [each.name for each in (await self._http.listing("/api/tags", _Installed)).models or ()]

    async def load(self) -> bool:
        await self._chat({"messages": ()}, {})
        return True

    async def unload(self, resident: Resident) -> None:
        await self._chat({"model": resident.instance, "messages": (), "keep_alive": 0}, {})

    async def _chat(self, body: dict[str, object], options: dict[str, float]) -> _Chat:
        """Loads and questions go the same way, since any difference between them would reload the model."""
        fixed: dict[str, object] = {"model": self._name, "options": options | {"num_ctx": self._context}}
        fixed |= {"stream": False, "truncate": False, "shift": False}
        if self._model.manage:
            fixed["keep_alive"] = self._model.ttl_s
        return await self._http.post(f"{self._http.root}/api/chat", fixed | body, _Chat)

    def _is_named(self, name: str) -> bool:
        return _plain(name) == _plain(self._model.model)


def _wire(message: Message) -> dict[str, object]:
    calls = [{"function": {"name": call.name, "arguments": Raw(call.arguments)}} for call in message.calls]
    spelt: dict[str, object] = {"role": message.role, "content": message.content, "tool_calls": calls}
    return spelt | ({"tool_name": message.answers.name} if message.answers else {})


def _plain(name: str) -> str:
    return name.lower().removesuffix(":local").removesuffix(":latest")
