"""The HTTP connections of one runtime."""

import ssl
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import httpx
import trio

from henchmen.config.errors import BadConfig

# Under llama-server's 5 s, so that we never reuse a connection just as it is being closed.
_LIMITS = httpx.Limits(keepalive_expiry=4)


class Destination(NamedTuple):
    server: str
    tls: bool
    proxies: bool  # whether the proxy variables apply


class Line(NamedTuple):
    send: Callable[[httpx.Request], Awaitable[httpx.Response]]
    close: Callable[[], Awaitable[None]]


class Pools:
    """Lends a line, which holds one connection, to one request at a time. The model servers bound their number.

    One httpx pool would do, but it looks at every connection for each request, which doubles the cost at 64.
    """

    def __init__(self) -> None:
        self._lines: list[Line] = []
        self._idle: defaultdict[Destination, list[Line]] = defaultdict(list)
        self._trust: ssl.SSLContext | None = None
        self._trust_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def borrow(self, to: Destination) -> Line:
        if self._idle[to]:
            return self._idle[to].pop()
        trust = self._trust_nobody
        # Reading the trust store takes a while, and plain HTTP has no use for it.
        if to.tls or to.proxies:
            if self._trust is None:
                self._trust = await trio.to_thread.run_sync(httpx.create_ssl_context)
            trust = self._trust
        if to.proxies:
            try:
                client = httpx.AsyncClient(verify=trust, limits=_LIMITS)
            except (ValueError, ImportError, httpx.InvalidURL):
                raise BadConfig("a proxy variable (HTTPS_PROXY, ALL_PROXY...) names an unusable proxy") from None
            line = Line(partial(client.send, stream=True), client.aclose)
        else:
            transport = httpx.AsyncHTTPTransport(verify=trust, limits=_LIMITS)
            line = Line(transport.handle_async_request, transport.aclose)
        self._lines.append(line)
        return line

    def give_back(self, to: Destination, line: Line) -> None:
        self._idle[to].append(line)

    async def aclose(self) -> None:
        with trio.move_on_after(2, shield=True):
            for line in self._lines:
                await line.close()
