"""A sensitive text reaches only a model known to be local."""

import json
import os
import socket

import pytest
import trio

from henchmen import BadConfig, Machine, Model, Privacy, RateLimited, Route, Settings, Shortcut, open_runtime
from henchmen.testing import FakeBackend
from tests.helpers import LABELS, classify, cloud, local, roster
from tests.servers import LMStudio, Ollama, OpenAI, Server

BILLING = {"label": "billing"}


async def asked(settings, **arguments):
    fake = FakeBackend(lambda _: BILLING)
    await classify(settings, backend=fake, **arguments)
    return {each.model for each in fake.asked}


async def test_cloud_voters_serve_only_calls_marked_public():
    settings = roster(cloud("hosted"), local("here"), fast=("hosted", "here"), quorum=2)
    assert await asked(settings) == {"here"}
    assert await asked(settings, sensitive=False) == {"here", "hosted"}
    with pytest.raises(Privacy):
        await asked(roster(cloud("hosted")))


@pytest.mark.parametrize("answer", ["not JSON", RateLimited("full", 0)])
async def test_no_cloud_shortcut_fallback_or_judge_sees_a_sensitive_call(answer):
    models = local("here"), cloud("first"), cloud("spare"), cloud("judge", kind="reasoning")
    shortcut = Shortcut(model="first", min_confidence=0.5)
    fake = FakeBackend(lambda _: answer)
    with pytest.raises(Exception, match=r"MINION_(SCHEMA|RATE_LIMITED)"):
        await classify(roster(*models, fallback=("spare",), judge="judge", shortcut=shortcut), backend=fake)
    assert {each.model for each in fake.asked} == {"here"}


async def test_a_source_path_that_is_not_low_keeps_the_call_local(tmp_path):
    (tmp_path / "open" / "closed").mkdir(parents=True)
    (tmp_path / "open" / "link").symlink_to(tmp_path / "open" / "closed")
    paths = [{"path": str(tmp_path / "open"), "class": "low"}, {"path": f"{tmp_path}/open/closed", "class": "personal"}]
    file = tmp_path / "map.json"
    settings = Settings(
        machine=Machine(privacy_map=str(file)), models={"hosted": cloud("hosted"), "here": local("here")}
    )

    async def reader(path):
        return (await asked(settings, sensitive=False, source_path=str(tmp_path / path))).pop()

    assert await reader("elsewhere") == "hosted"
    file.write_text(json.dumps({"version": 1, "paths": paths}))
    assert await reader("open/a.txt") == "hosted"
    for path in ("open/closed/a.txt", "open/link/a.txt", "opened/a.txt", "open/../a.txt"):
        assert await reader(path) == "here"
    file.write_text("{broken")
    assert await reader("open/a.txt") == "here"


@pytest.mark.parametrize("name", ["big:cloud", "big:120b-cloud", "innocent"])
@pytest.mark.parametrize("backend", ["ollama", "openai-compat"])
async def test_a_model_that_ollama_forwards_is_refused(serve, name, backend):
    server = serve(Ollama(BILLING))
    server.installed["innocent:latest"] = {"remote_host": "https://models.example"}
    with pytest.raises(Privacy, match="forwards"):
        await classify(server.settings(name=name, backend=backend))
    assert not any(seen.path == "/api/chat" for seen in server.seen)


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for lms is a shell script")
@pytest.mark.parametrize("script", ["""echo '[{"modelKey":"tiny","deviceIdentifier":"abc"}]'""", "exit 1"])
async def test_a_model_that_lm_link_may_serve_is_refused(serve, tmp_path, monkeypatch, script):
    (tmp_path / "lms").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "lms").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    server = serve(LMStudio(BILLING))
    with pytest.raises(Privacy, match="LM Link"):
        await classify(server.settings())
    assert server.chats == []
    assert (await classify(server.settings(), sensitive=False)).label == "billing"


@pytest.mark.parametrize("scheme", ["http", "odd"])
async def test_local_calls_ignore_the_proxy(serve, monkeypatch, scheme):
    proxy = serve(Server())
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy"):
        monkeypatch.setenv(name, f"{scheme}://127.0.0.1:{proxy.port}")
    assert (await classify(serve(OpenAI(BILLING)).settings())).label == "billing"
    assert proxy.seen == []


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"base_url": "http://models.example/v1"}, "public host"),
        ({"base_url": "http://203.0.113.9/v1"}, "public host"),
        ({"base_url": "http://3405803785/v1"}, "public host"),
        ({"base_url": "http://[::ffff:203.0.113.9]/v1"}, "public host"),
        ({"base_url": "http://localhost.models.example/v1"}, "public host"),
        ({"base_url": "http://localhost@models.example/v1"}, "user name"),
        ({"base_url": "http://10.0.0.5/v1", "key_env": "KEY"}, "https"),
        ({"base_url": "http://models.example/v1", "key_env": "KEY", "cloud": True}, "https"),
    ],
)
async def test_an_unsafe_address_is_a_bad_configuration(keys, cause):
    with pytest.raises(BadConfig, match=cause):
        await asked(Settings(models={"main": Model(backend="openai-compat", model="tiny", **keys)}))


class Network(trio.abc.HostnameResolver, trio.abc.SocketFactory):
    """Resolves every name to the given addresses. As a socket factory, it opens nothing."""

    def __init__(self, *addresses):
        self.addresses, self.sockets = addresses, 0

    async def getaddrinfo(self, host, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port or 0)) for address in self.addresses]

    async def getnameinfo(self, *_):
        raise OSError

    def socket(self, *_):
        self.sockets += 1
        raise OSError


@pytest.mark.parametrize("backend", ["ollama", "lmstudio", "openai-compat"])
async def test_a_local_looking_name_that_resolves_to_a_public_address_is_not_even_connected_to(backend):
    network = Network("203.0.113.9")
    trio.socket.set_custom_hostname_resolver(network)
    trio.socket.set_custom_socket_factory(network)
    settings = Settings(models={"main": Model(backend=backend, model="tiny", base_url="http://gpubox:1")})
    with pytest.raises(Privacy, match=r"203\.0\.113\.9"):
        await classify(settings)
    assert network.sockets == 0


async def test_a_name_is_tied_to_its_private_address(serve):
    class Moving(Network):
        async def getaddrinfo(self, host, port, *_, **__):
            if port:  # a connection is being made, which only the test's own server may get
                assert host in ("127.0.0.1", b"127.0.0.1")
                self.addresses = ("127.0.0.1",)
            return await super().getaddrinfo(host, port)

    server = serve(Ollama(BILLING))
    trio.socket.set_custom_hostname_resolver(Moving("203.0.113.9", "127.0.0.1"))
    assert (await classify(server.settings(base_url=f"http://gpubox.local:{server.port}"))).label == "billing"
    assert server.seen[-1].headers["Host"] == f"gpubox.local:{server.port}"


async def test_an_answer_for_a_public_call_opens_no_way_for_a_sensitive_one(serve):
    server = serve(Ollama(BILLING))
    server.installed["tiny:latest"] = {"remote_host": "https://models.example"}
    async with open_runtime(Settings(models={"main": server.model()}, routes={"classify": Route()})) as crew:
        await crew.classify("public", LABELS, sensitive=False)
        with pytest.raises(Privacy):
            await crew.classify("private", LABELS)
    assert "private" not in json.dumps(server.chats)
