"""Fetch a public web page, and nothing else that a URL could reach."""

import ipaddress
import socket

import httpx
import trio
import webencodings
from msgspec import Struct

from henchmen.config import hosts
from henchmen.config.errors import BadInput, RefusedAddress

FETCH_S = 15.0
MAX_PAGE_BYTES = 5_000_000
MAX_REDIRECTS = 3
_HEADERS = {"user-agent": "henchmen", "accept": "text/html, text/plain", "accept-encoding": "identity"}
_PRIVATE_ENDINGS = (
    "localhost",
    "local",
    "localdomain",
    "internal",
    "intranet",
    "lan",
    "home",
    "corp",
    "private",
    "arpa",
)
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# 6to4 and Teredo wrap other addresses, Azure's host agent has a public-looking one, and the last two are reserved.
_REFUSED = [
    ipaddress.ip_network(block)
    for block in ("2002::/16", "2001::/23", "3fff::/20", "168.63.129.16/32", "192.0.0.0/24", "192.88.99.0/24")
]


class Page(Struct, frozen=True):
    url: str  # after redirects
    text: str


def open_transport() -> httpx.AsyncBaseTransport:
    """It knows no proxies, cookies or redirects."""
    return httpx.AsyncHTTPTransport()


async def fetch(address: str) -> Page:
    with trio.move_on_after(FETCH_S) as fetching:
        try:
            url, response, content = await _follow(httpx.URL(address.strip()))
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as cause:
            raise BadInput(f"cannot fetch the URL: {cause or type(cause).__name__}") from None
    if fetching.cancelled_caught:
        raise BadInput(f"the page did not arrive within {FETCH_S:.0f} s")
    text = await trio.to_thread.run_sync(_text, response, content, abandon_on_cancel=True)
    if not text.strip():
        raise BadInput("the page has no text; it may need JavaScript")
    return Page(str(url), text)


def main_text(page: str | bytes) -> str:
    """An HTML page without its menus, scripts and footers. Blocking."""
    import trafilatura  # slow to import

    # It takes a page that lacks the outer tags for no page at all.
    page = page if isinstance(page, bytes) else f"<html>{page}"
    return trafilatura.extract(page, favor_recall=True) or trafilatura.html2txt(page)


async def _follow(url: httpx.URL) -> tuple[httpx.URL, httpx.Response, bytes]:
    for _ in range(MAX_REDIRECTS + 1):
        # The connection goes to the address that was checked, so that a second lookup cannot lead elsewhere.
        pinned = url.copy_with(host=await _public_address(url))
        headers = _HEADERS | {"host": url.netloc.decode()}
        request = httpx.Request("GET", pinned, headers=headers, extensions={"sni_hostname": url.raw_host.decode()})
        async with await trio.to_thread.run_sync(open_transport) as transport:
            response = await transport.handle_async_request(request)
            try:
                if not response.has_redirect_location:
                    return url, response, await _content(response)
            finally:
                await response.aclose()
        url = url.join(response.headers["location"])
    raise BadInput(f"the URL redirects more than {MAX_REDIRECTS} times")


async def _public_address(url: httpx.URL) -> str:
    host = url.raw_host.decode().rstrip(".")
    if url.scheme not in ("http", "https") or not host:
        raise BadInput("the URL must start with http:// or https:// and name a host")
    if url.userinfo:
        raise BadInput("the URL may not hold a user name or password")
    if not hosts.is_address(host) and ("." not in host or host.rpartition(".")[2] in _PRIVATE_ENDINGS):
        raise RefusedAddress(f"{host} is not a public host name")
    if (literal := hosts.address_of(host)) and (not _is_public(literal) or (":" in host and literal.version == 4)):
        raise RefusedAddress(f"{host} is not a public address")
    if url.port not in (None, 80, 443):
        raise BadInput("only ports 80 and 443 are fetched")
    try:
        found = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        raise BadInput(f"the host name {host} does not resolve") from None
    addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
    if not addresses or not all(map(_is_public, addresses)):
        raise RefusedAddress(f"{host} resolves to an address that is not public")
    return str(min(addresses, key=lambda address: address.version))


def _is_public(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    unicast = not address.is_multicast if address.version == 4 else address in _GLOBAL_UNICAST
    return unicast and address.is_global and not any(address in block for block in _REFUSED)


async def _content(response: httpx.Response) -> bytes:
    if not response.is_success:
        raise BadInput(f"the page's server answered with HTTP {response.status_code}")
    if _media_type(response) not in ("text/html", "text/plain"):
        raise BadInput("the URL is not a text/html or text/plain page")
    if response.headers.get("content-encoding", "identity").lower() not in ("", "identity"):
        raise BadInput("the page came compressed, though it was asked for plain")
    content = bytearray()
    assert isinstance(response.stream, httpx.AsyncByteStream)
    # Cancelling unwinds httpx's nested generators, which leaving the loop would strand.
    with trio.CancelScope() as reading:
        async for part in response.stream:
            content += part
            if len(content) > MAX_PAGE_BYTES:
                reading.cancel()
    if len(content) > MAX_PAGE_BYTES:
        raise BadInput(f"the page is larger than the limit of {MAX_PAGE_BYTES:,} bytes")
    return bytes(content)


def _media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _text(response: httpx.Response, content: bytes) -> str:
    named = webencodings.lookup(response.charset_encoding or "")
    text: str = webencodings.decode(content, named or "utf-8")[0]
    # Without a charset in the header, the page's own markup tells it.
    return main_text(text if named else content) if _media_type(response) == "text/html" else text
