"""Managed models on real Ollama and on llama-server's router."""

import os

import httpx
import pytest
import trio

from henchmen import BadInput, Busy, Machine, Model, Route, Settings, open_runtime

OLLAMA, ROUTER = os.environ.get("LIVE_OLLAMA_URL"), os.environ.get("LIVE_ROUTER_URL")
QUESTION = "I love it, a wonderful film!", ["negative", "positive"]

pytestmark = pytest.mark.skipif(not ROUTER, reason="real model servers are started by .ci/run")


def entry(name, **keys):
    return Model(backend="ollama", model=name, base_url=OLLAMA, context=1024, **keys)


def settings(models, routes=None, **keys):
    machine = Machine(min_free_pct=0, allow_battery=True, lifecycle=True, meta=True, **keys)
    return Settings(machine=machine, models=models, routes=routes or {})


async def resident():
    async with httpx.AsyncClient(trust_env=False) as client:
        return [each["name"].partition(":")[0] for each in (await client.get(f"{OLLAMA}/api/ps")).json()["models"]]


async def until_empty(seconds):
    with trio.fail_after(seconds):
        while await resident():  # noqa: ASYNC110
            await trio.sleep(0.2)


@pytest.fixture
async def empty():
    async with httpx.AsyncClient(trust_env=False) as client:
        for name in await resident():
            await client.post(f"{OLLAMA}/api/generate", json={"model": name, "keep_alive": 0})
    await until_empty(20)


async def test_load_swap_and_unload(empty, tmp_path):
    models = {"a": entry("smol-135M", manage=True), "b": entry("smol-360M", manage=True)}
    async with open_runtime(settings(models, large_gb=0.01, log=str(tmp_path / "log"))) as crew:
        assert (await crew.classify(*QUESTION)).label == "positive"
        assert (await crew.minion_load("a")).loaded_by_minions
        assert (await crew.minion_load("b")).state == "loaded" and await resident() == ["smol-360M"]
        assert (await crew.minion_unload("b")).state == "unloaded" and await resident() == []
    assert '"event":"unload","model":"a","reason":"room"' in (tmp_path / "log").read_text()


async def test_refusal_failover_and_another_programs_model(empty):
    models = {"a": entry("smol-135M", manage=True), "spare": entry("smol-360M"), "b": entry("smol-360M", manage=True)}
    routes = {"classify": Route(fast="a", fallback=("spare",))}
    async with open_runtime(settings(models, routes, hold=True)) as crew:
        with pytest.raises(Busy, match="on hold"):
            await crew.minion_load("a")
        assert await resident() == []
        assert (await crew.classify(*QUESTION)).meta["failover"] == [["a", "spare"]]
        with pytest.raises(BadInput, match="another program"):
            await crew.minion_unload("b")
        assert await resident() == ["smol-360M"]


async def test_an_idle_model_leaves_even_after_its_runtime_has(empty):
    async with open_runtime(settings({"a": entry("smol-135M", manage=True, ttl_s=60)})) as crew:
        await crew.classify(*QUESTION)
    assert await resident() == ["smol-135M"]
    await until_empty(120)  # Ollama's own default is five minutes


async def test_the_router_loads_and_unloads(empty):
    model = Model(backend="openai-compat", model="smol-135M", base_url=f"{ROUTER}/v1", manage=True)
    async with open_runtime(settings({"a": model})) as crew:
        assert (await crew.classify(*QUESTION)).label == "positive"
        assert (await crew.minion_status()).data["lifecycle"]["runtimes"]["openai-compat"]["resident"] == ["smol-135M"]
        assert [(await crew.minion_unload("a")).state for _ in range(2)] == ["unloaded", "not_loaded"]
