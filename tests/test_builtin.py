"""The built-in engine: real llama.cpp on a model with random weights, fetched from a fake hub."""

import subprocess
import sys

import httpx
import psutil
import pytest
import trio

from henchmen import BadConfig, Down, LoadFailed, Model, Settings, open_runtime
from tests.helpers import LABELS, classify
from tests.hub import Hub, tiny_llama


@pytest.fixture
def hub(serve, monkeypatch):
    server = serve(Hub(tiny_llama()))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    return server


def builtin(name="lab/tiny", **keys):
    return Settings(models={"main": Model(backend="builtin", model=str(name), **keys)})


def engines(parent=None):
    return [each for each in psutil.Process(parent).children() if "henchmen.supervisors.engine.serve" in each.cmdline()]


async def test_a_model_is_fetched_once_with_progress_and_then_runs_in_any_of_its_forms(hub, home):
    news = []
    async with open_runtime(builtin(), progress=news.append) as crew:
        assert (await crew.classify("hello", LABELS)).label in LABELS
    assert any(each.message.startswith("Downloading lab/tiny (") and each.done == each.total for each in news)
    assert engines() == []

    hub.seen.clear()
    (file,) = (path for path in (home / ".cache/henchmen").rglob("*") if path.is_file() and path.stat().st_size)
    for name in ("lab/tiny", file):
        assert (await classify(builtin(name))).label in LABELS
    assert hub.seen == []

    hub.files = {"q8/tiny.gguf": file.read_bytes()}
    assert (await classify(builtin("lab/tiny/q8/tiny.gguf"))).label in LABELS


async def test_an_interrupted_download_leaves_nothing_that_is_taken_for_a_model(hub, home):
    hub.stalls = True
    async with open_runtime(builtin()) as crew, trio.open_nursery() as nursery:
        nursery.start_soon(crew.classify, "hello", LABELS)
        assert await trio.to_thread.run_sync(hub.hanging.wait, 60)
        nursery.cancel_scope.cancel()
    assert list(home.rglob("*.gguf")) == []
    hub.stalls = False
    assert (await classify(builtin())).label in LABELS


async def test_the_engine_is_keyed_on_loopback_and_restarted_when_it_dies(hub):
    async with open_runtime(builtin()) as crew, httpx.AsyncClient(trust_env=False) as client:
        await crew.classify("hello", LABELS)
        (engine,) = engines()
        (address,) = (each.laddr for each in engine.net_connections() if each.status == "LISTEN")
        assert address.ip == "127.0.0.1"
        assert (await client.post(f"http://127.0.0.1:{address.port}/v1/chat/completions", json={})).status_code == 401

        engine.kill()
        with trio.fail_after(30):
            while True:
                try:
                    assert (await crew.classify("again", LABELS)).label in LABELS
                    break
                except Down:
                    await trio.sleep(0.05)
        assert engines() not in ([], [engine])


def test_the_engine_ends_when_its_parent_is_killed(hub, monkeypatch):
    monkeypatch.setenv("MINION_BACKEND", "builtin")
    monkeypatch.setenv("MINION_MODEL", "lab/tiny")
    host = (
        "import henchmen, trio\n"
        "async def main():\n"
        "    async with henchmen.open_runtime() as crew:\n"
        "        print(await crew.classify('hello', ['a', 'b']), flush=True)\n"
        "        await trio.sleep(60)\n"
        "trio.run(main)"
    )
    with subprocess.Popen([sys.executable, "-c", host], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (engine,) = engines(parent.pid)
        parent.kill()
    _, alive = psutil.wait_procs([engine], timeout=5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


async def test_a_model_that_cannot_be_converted_is_refused_before_its_weights_are_fetched(hub):
    hub.files = tiny_llama(architectures=["MambaForCausalLM"])
    with pytest.raises(LoadFailed, match=r"MambaForCausalLM.*use a GGUF"):
        await classify(builtin())
    assert not any("safetensors" in seen.path for seen in hub.seen)


async def test_a_wrong_name_or_a_broken_file_says_so(hub, tmp_path):
    with pytest.raises(LoadFailed, match="cannot fetch lab/absent"):
        await classify(builtin("lab/absent"))
    with pytest.raises(BadConfig, match="not on this disk"):
        await classify(builtin(tmp_path / "broken.gguf"))
    (tmp_path / "broken.gguf").write_text("not a model")
    with pytest.raises(LoadFailed, match=r"cannot load .*broken\.gguf"):
        await classify(builtin(tmp_path / "broken.gguf"))
