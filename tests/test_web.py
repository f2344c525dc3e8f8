"""summarize_url and its guards, with an injected resolver and transport. Nothing here opens a socket."""

import httpx
import pytest
import trio

from henchmen import BadInput, RefusedAddress, open_runtime
from henchmen.testing import FakeBackend
from tests.toolbox import PUBLIC, SECRET

URL = "https://shop.example.com/"


async def read(url=URL):
    """The result, and all that the model was shown."""
    fake = FakeBackend(lambda _: {"summary": "About lamps."})
    async with open_runtime(backend=fake) as crew:
        return await crew.summarize_url(url), "\n".join(each.prompt for each in fake.asked)


def redirect(to):
    return httpx.Response(302, headers={"location": to, "set-cookie": "a=b"})


async def test_all_of_the_main_text_is_read_and_little_else(web):
    body = "".join(f"<p>Paragraph {n} tells how lamp {n} was made, and who sold it afterwards.</p>" for n in range(700))
    page = f"<html><script>track()</script><body><nav><a href=/>Menu</a></nav><article>{body}</article></body></html>"
    web.pages["shop.example.com/"] = httpx.Response(200, html=page)
    result, shown = await read()
    assert result.chunks > 1 and result.truncated is False
    assert all(f"Paragraph {n} " in shown for n in range(700))
    assert "track()" not in shown and "Menu" not in shown


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("text/plain; charset=ISO-8859-1", "Crème brûlée".encode("cp1252")),
        ("Text/HTML", '<html><meta charset="windows-1252"><p>Crème brûlée</p></html>'.encode("cp1252")),
        ("text/html; charset=utf-8", "<p>Cr&egrave;me brûlée</p>".encode()),
    ],
)
async def test_a_page_is_read_in_its_own_encoding(web, kind, content):
    web.pages["shop.example.com/"] = httpx.Response(200, content=content, headers={"content-type": kind})
    assert "Crème brûlée" in (await read())[1]


async def test_the_checked_address_is_the_one_used_and_nothing_of_ours_is_sent(web):
    web.pages = {"shop.example.com/": redirect("/b"), "shop.example.com/b": httpx.Response(200, text=f"Key: {SECRET}")}
    result, shown = await read()
    assert result.url == f"{URL}b" and SECRET not in shown
    for request in web.requests:
        assert (request.url.host, request.extensions["sni_hostname"]) == (PUBLIC, "shop.example.com")
        assert set(request.headers) == {"host", "user-agent", "accept", "accept-encoding"}


@pytest.mark.parametrize(
    "host",
    """localhost LOCALHOST. intranet printer.local db.internal a.localhost 127.0.0.1 127.1 2130706433 0x7f.1 0.0.0.0
    10.1.2.3 100.64.0.1 169.254.169.254 224.0.0.1 240.0.0.1 [::1] [fe80::1] [fd00::1] [::ffff:127.0.0.1]
    [64:ff9b::a00:1] [2002:a00:1::] [2001:0:4136:e378::1] [ff02::1]""".split(),
)
async def test_a_host_that_is_not_public_is_refused_unasked_and_after_a_redirect(web, host):
    web.pages["shop.example.com/"] = redirect(f"http://{host}/")
    with pytest.raises(RefusedAddress):
        await read(f"http://{host}/")
    assert web.lookups == web.requests == []
    with pytest.raises(RefusedAddress):
        await read()
    assert len(web.requests) == 1


@pytest.mark.parametrize("address", ["192.168.0.9", "::1", "::ffff:10.0.0.1"])
async def test_every_address_of_a_name_must_be_public(web, address):
    web.addresses["shop.example.com"] = [PUBLIC, address]
    with pytest.raises(RefusedAddress):
        await read()
    assert web.requests == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("file:///notes.txt", "http"),
        ("shop.example.com", "http"),
        ("https://me:pw@shop.example.com/", "password"),
        ("https://shop.example.com:8443/", "ports"),
        ("https://gone.example.com/", "resolve"),
        ("https://[oops/", "URL|host"),
    ],
)
async def test_a_bad_url_is_named(web, url, cause):
    web.addresses["gone.example.com"] = []
    with pytest.raises((BadInput, RefusedAddress), match=cause):
        await read(url)
    assert web.requests == []


class Endless(httpx.AsyncByteStream):
    def __init__(self, size, pause):
        self.size, self.pause = size, pause

    async def __aiter__(self):
        while True:
            await trio.sleep(self.pause)
            yield b"a" * self.size


def plain(stream, **headers):
    return httpx.Response(200, stream=stream, headers={"content-type": "text/plain"} | headers)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (lambda: httpx.Response(503), "HTTP 503"),
        (lambda: httpx.Response(200, json={}), "text/html"),
        (lambda: httpx.Response(200, html="<html><script>a()</script></html>"), "no text"),
        (lambda: redirect("/"), "more than 3"),
        (lambda: plain(Endless(100_000, 0)), "larger than"),
        (lambda: plain(Endless(1, 0), **{"content-encoding": "gzip"}), "compressed"),
        (lambda: plain(Endless(1, 0.01)), "did not arrive"),
    ],
)
async def test_a_page_that_cannot_be_read_is_named(web, monkeypatch, page, cause):
    if cause == "did not arrive":
        monkeypatch.setattr("henchmen.sources.web.FETCH_S", 0.1)
    web.pages["shop.example.com/"] = page
    with pytest.raises(BadInput, match=cause):
        await read()
