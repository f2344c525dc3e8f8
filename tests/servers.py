"""Fake model servers on real sockets, each speaking its service's documented wire format."""

import json
import math
import select
import threading
from collections import namedtuple
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from henchmen import Model, Settings

Seen = namedtuple("Seen", "method path headers body port")


@dataclass
class Raw:
    """A response exactly as given."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Tokens:
    """A one-token reply: the likeliest tokens, with their probabilities."""

    odds: dict

    def logprobs(self):
        top = [
            {"token": _text(token), "bytes": list(_bytes(token)), "logprob": math.log(odds)}
            for token, odds in self.odds.items()
        ]
        return [top[0] | {"top_logprobs": top}]


def _bytes(token):
    return token if isinstance(token, bytes) else token.encode()


def _text(token):
    return _bytes(token).decode(errors="replace")


DROP = object()  # close the connection without a word
HANG = object()  # wait until the client goes away
ENDLESS = object()  # an answer, and then white space for ever
FLOOD = object()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def respond(self):
        fake = self.server.fake
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        seen = Seen(self.command, self.path, self.headers, json.loads(sent) if sent else None, self.client_address[1])
        fake.seen.append(seen)
        reply = fake.route(seen)
        if reply is HANG:
            fake.hanging.set()
            select.select([self.connection], [], [], 30)
            fake.abandoned.set()
        if reply in (DROP, HANG):
            self.close_connection = True
        elif reply in (ENDLESS, FLOOD):
            self.wfile.write(b'HTTP/1.1 200 OK\r\n\r\n{"n":1}')
            while not fake.stopping.wait(0.05 if reply is ENDLESS else 0):
                self.wfile.write(b"\n" * (1 if reply is ENDLESS else 65536))
        else:
            reply = reply if isinstance(reply, Raw) else Raw(200, reply)
            content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in ({"Content-Length": len(content)} | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

    do_GET = do_POST = do_HEAD = do_CONNECT = respond


class Server:
    def __init__(self):
        self.seen = []
        self.stopping, self.hanging, self.abandoned = threading.Event(), threading.Event(), threading.Event()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.socket.listen(128)
        self._http.fake = self
        self.port = self._http.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()

    def route(self, seen):
        return Raw(404, {"error": "not found"})


class ChatServer(Server):
    """Gives its answers in turn and repeats the last. An answer may be a function of the request's body."""

    def __init__(self, *answers):
        super().__init__()
        self.answers = list(answers)
        self.chats = []

    def chat(self, body):
        self.chats.append(body)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer(body) if callable(answer) else answer
        if isinstance(answer, Tokens):
            return self.wrap(body, _text(next(iter(answer.odds))), answer.logprobs())
        if isinstance(answer, dict | str):
            return self.wrap(body, answer if isinstance(answer, str) else json.dumps(answer), None)
        return answer

    def model(self, name="tiny", **keys):
        return Model(**{"backend": self.backend, "model": name, "base_url": self.url + self.path} | keys)

    def settings(self, **keys):
        return Settings(models={"main": self.model(**keys)})


def completion(content, finish="stop", model="tiny", logprobs=None, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    choice["logprobs"] = logprobs and {"content": logprobs}
    return {"model": model, "choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 5}}


class OpenAI(ChatServer):
    backend, path = "openai-compat", "/v1"

    def route(self, seen):
        return self.chat(seen.body) if seen.path == "/v1/chat/completions" else super().route(seen)

    def wrap(self, body, text, logprobs):
        return completion(text, "length" if logprobs else "stop", body["model"], logprobs)


class LlamaServer(OpenAI):
    context, slots = 4096, 1

    def route(self, seen):
        if seen.path == "/props":
            return {"default_generation_settings": {"n_ctx": self.context}, "total_slots": self.slots}
        return super().route(seen)

    def wrap(self, body, text, logprobs):
        return super().wrap(body, text, logprobs) | {"model": "the-one-loaded.gguf"}


class LMStudio(OpenAI):
    """Loads on demand, a copy for each request that finds the model cold. It gives no log-probabilities."""

    backend = "lmstudio"

    def __init__(self, *answers):
        super().__init__(*answers)
        self.installed = {"tiny": {}}
        self.loaded, self.loads, self.load_s = set(), [], 0

    def route(self, seen):
        if seen.path == "/api/v1/models":
            return {"models": [self._listed(key) | extra for key, extra in self.installed.items()]}
        if seen.path != "/v1/chat/completions":
            return {"error": f"Unexpected endpoint or method. ({seen.method} {seen.path}). Returning 200 anyway"}
        if seen.body.get("response_format", {}).get("type") == "json_object":
            return Raw(400, {"error": "'response_format.type' must be 'json_schema' or 'text'"})
        name = seen.body["model"]
        if name not in self.installed:
            return self.chat(seen.body | {"model": f"{min(self.loaded)}:2"})
        if name not in self.loaded:
            self.loads.append(name)
            self.stopping.wait(self.load_s)
            self.loaded = {name}
        return self.chat(seen.body)

    def _listed(self, key):
        instances = [{"id": key, "config": {"context_length": 4096, "parallel": 4}}] * (key in self.loaded)
        return {"type": "llm", "key": key, "size_bytes": 2 * 10**9, "loaded_instances": instances, "format": "gguf"}


class Ollama(ChatServer):
    backend, path = "ollama", ""

    def __init__(self, *answers):
        super().__init__(*answers)
        self.installed = {"tiny:latest": {}}

    def route(self, seen):
        if seen.path == "/api/version":
            return {"version": "0.24.0"}
        if seen.path in ("/api/tags", "/api/ps"):
            models = [{"name": name, "size": 2 * 10**9} | extra for name, extra in self.installed.items()]
            return {"models": models if seen.path == "/api/tags" else []}
        if seen.path not in ("/api/show", "/api/chat"):
            return super().route(seen)
        asked = seen.body["model"]
        name = asked.removesuffix(":local")
        entry = self.installed.get(name if ":" in name else f"{name}:latest")
        if entry is None or (entry.get("remote_host") and asked != name):
            return Raw(404, {"error": f"model '{name}' not found"})
        return {"capabilities": ["completion"]} | entry if seen.path == "/api/show" else self.chat(seen.body)

    def wrap(self, body, text, logprobs):
        reply = {"model": body["model"], "message": {"role": "assistant", "content": text}, "done": True}
        return reply | {"done_reason": "length" if logprobs else "stop", "logprobs": logprobs}


class SystemOne(ChatServer):
    backend, path = "systemone", "/v1"

    def route(self, seen):
        return self.chat(seen.body) if seen.path == "/v1/systemone" else super().route(seen)

    def wrap(self, body, text, logprobs):
        return {"model": body["model"], "answers": {"label": {"type": "choice", **json.loads(text)}}}


def text_of(body):
    """The caller's text in a chat request."""
    turn = next(message for message in reversed(body["messages"]) if message["role"] == "user")
    return turn["content"].partition("<data>")[2].partition("</data>")[0]
