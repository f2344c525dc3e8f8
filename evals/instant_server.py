"""A chat server that answers at once, in a process of its own, so that only a client's cost is measured."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache

import trio

from henchmen.config.settings import Model
from henchmen.supervisors.engine import child
from henchmen.supervisors.engine.process import open_child

TEXT = "Invoice 4417 from Lumen Works was charged twice."
FIELDS = {"company": "Lumen Works", "invoice": 4417}
AGENT_TURNS = 5


def _response(body: object) -> bytes:
    content = json.dumps(body).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (
        len(content),
        content,
    )


def _completion(text: str, logprobs: object = None, **more: object) -> bytes:
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": text, **more},
        "logprobs": logprobs,
    }
    usage = {"prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 55}
    return _response(
        {"id": "1", "object": "chat.completion", "created": 0, "model": "instant", "choices": [choice], "usage": usage}
    )


_TOKENS = ["billing", "shipping", *(f"other{number}" for number in range(18))]
_TOP = [{"token": token, "bytes": list(token.encode()), "logprob": -0.1 - 3 * at} for at, token in enumerate(_TOKENS)]
_ONE_TOKEN = _completion("billing", {"content": [_TOP[0] | {"top_logprobs": _TOP}]})
_LABEL = _completion(json.dumps({"label": "billing"}))
_FIELDS = _completion(json.dumps(FIELDS))


@cache
def _agent_turn(files_read: int, in_envelope: bool) -> bytes:
    """It reads one file after another, and then answers."""
    done, arguments = files_read == AGENT_TURNS - 1, {"path": f"{files_read}.txt"}
    if in_envelope:
        call = (
            {"tool_name": "_finish", "args": {"final_response": "Done."}}
            if done
            else {"tool_name": "read_file", "args": arguments}
        )
        return _completion(json.dumps({"next_thought": "Next.", "next_tools": [call]}))
    function = {"name": "read_file", "arguments": json.dumps(arguments)}
    calls = [{"id": f"call{files_read}", "type": "function", "function": function}]
    return _completion("Done.") if done else _completion("", tool_calls=calls)


async def _serve(stream: trio.SocketStream) -> None:
    data = b""
    with suppress(trio.BrokenResourceError):
        async for more in stream:
            data += more
            head, ended, body = data.partition(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            if ended and len(body) >= (int(length[1]) if length else 0):
                data = b""
                if b"read_file" in body:
                    await stream.send_all(_agent_turn(body.count(b"A line.") // 20, b"next_tools" in body))
                    continue
                reply = _ONE_TOKEN if b"top_logprobs" in body else _FIELDS if b"company" in body else _LABEL
                await stream.send_all(reply if body else _response({}))


@asynccontextmanager
async def instant_model() -> AsyncIterator[Model]:
    async with open_child(__name__, {}) as server:
        url = await server.until_ready("cannot start the instant server", print)
        yield Model(backend="openai-compat", model="instant", base_url=url)


async def _main() -> None:
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    child.report(ready=f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}/v1")
    await trio.serve_listeners(_serve, listeners)


if __name__ == "__main__":
    child.take_orders()
    trio.run(_main)
