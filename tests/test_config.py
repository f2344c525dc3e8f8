"""Where settings come from, what a mistake in them says, and what is used when there are none."""

import json
from pathlib import Path

import pytest

from henchmen import BadConfig, BadInput, Settings, open_runtime
from henchmen.actors.backends.discovery import discover
from henchmen.actors.backends.pools import Pools
from henchmen.config.loading import load_settings
from henchmen.testing import FakeBackend
from tests.helpers import LABELS, local, once
from tests.servers import LMStudio, Ollama

TOML = '[machine]\nmeta = true\n\n[models."små"]\nbackend = "ollama"\nmodel = "tiny"\n'
MODELS = {"a": {"backend": "ollama", "model": "tiny"}}


def names(path=None, **env):
    return list(load_settings(path, {f"MINION_{key}": value for key, value in env.items()}).models)


def test_variables_alone_name_one_model():
    (model,) = load_settings(env={"MINION_MODEL": "tiny", "MINION_TIMEOUT": "7"}).models.values()
    assert (model.backend, model.base_url, model.timeout) == ("lmstudio", "http://127.0.0.1:1234", 7)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":99", "http://127.0.0.1:99"),
        ("::1", "http://[::1]:11434"),
        ("http://gpubox", "http://gpubox"),
        ("https://10.0.0.5:8/ollama/", "https://10.0.0.5:8/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    env = {"MINION_BACKEND": "ollama", "MINION_MODEL": "tiny", "OLLAMA_HOST": host}
    assert load_settings(env=env).models["default"].base_url == url


def test_the_usual_file_is_found_only_when_nothing_else_names_a_model(home):
    (home / ".config/minions").mkdir(parents=True)
    (home / ".config/minions/minions.toml").write_text(TOML, encoding="utf-8")
    (home / "other.json").write_text(json.dumps({"models": MODELS}))
    assert names() == names(META="0") == ["små"]
    assert names(MODEL="tiny") == names(BACKEND="builtin") == ["default"]
    assert names(ROSTER=json.dumps({"models": MODELS})) == names(ROSTER="~/other.json") == ["a"]
    assert names(CONFIG="~/other.json") == ["a"]


def test_variables_beat_the_file_and_its_models_beat_the_roster(tmp_path):
    (tmp_path / "a.toml").write_text(TOML, encoding="utf-8")
    settings = load_settings(tmp_path / "a.toml", {"MINION_META": "0", "MINION_ROSTER": json.dumps({"models": MODELS})})
    assert (settings.machine.meta, list(settings.models)) == (False, ["små"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    (tmp_path / "A.TOML").write_text(TOML, encoding=encoding, newline="\r\n")
    assert names(tmp_path / "A.TOML") == ["små"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"machine": {"metta": True}}, "machine: unknown key 'metta'; the nearest valid one is 'meta'"),
        ({"models": {"a": MODELS["a"] | {"timout": 3}}}, "models.a: unknown key 'timout'.*'timeout'"),
        ({"models": {"a": MODELS["a"] | {"limits": {"rmp": 3}}}}, "models.a.limits: .*'rpm'"),
        ({"models": {"a": MODELS["a"] | {"backend": "olama"}}}, "models.a.backend: .*use one of"),
        ({"models": {"a": MODELS["a"] | {"key_env": "sk-123"}}}, "not the key itself"),
        ({"models": {"a": MODELS["a"] | {"caps": ["clasify"]}}}, "'classify'"),
        ({"models": {"a": {"backend": "openai-compat", "model": "x"}}}, "base_url must be a URL"),
        ({"models": MODELS, "routes": {"clasify": {}}}, "'classify'"),
        ({"models": MODELS, "routes": {"classify": {"quorom": 1}}}, "routes.classify: .*'quorum'"),
        ({"models": MODELS, "routes": {"classify": {"fast": "b"}}}, "unknown model 'b'"),
        ({"models": MODELS, "routes": {"classify": {"quorum": 2}}}, "quorum is 2"),
        ({"models": MODELS, "routes": {"classify": {"judge": "a"}}}, "needs reasoning"),
        ({"models": MODELS | {"b": MODELS["a"]}, "routes": {"classify": {"fast": ["a", "b"]}}}, "one model twice"),
        ({"models": MODELS | {"b": MODELS["a"]}, "routes": {"extract": {"fast": ["a", "b"]}}}, "only classify"),
        ({"machine": {"quiet_windows": ["9-17"]}}, "HH:MM"),
        ([], "Expected `object`"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, config, cause):
    (tmp_path / "a.json").write_text(json.dumps(config))
    with pytest.raises(BadConfig, match=cause):
        names(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"CONFIG": "absent.toml"}, "cannot read absent.toml"),
        ({"ROSTER": "{oops"}, "MINION_ROSTER is not valid JSON"),
        ({"BACKEND": "ollama"}, "set MINION_MODEL"),
        ({"MODEL": "tiny", "TIMEOUT": "soon"}, "MINION_TIMEOUT=soon"),
        ({"MODEL": "tiny", "BASE_URL": "https://models.example/v1"}, "public host"),
    ],
)
def test_a_mistaken_variable_is_named(env, cause):
    with pytest.raises(BadConfig, match=cause):
        names(**env)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.parent.glob("config/examples/*")), ids=lambda p: p.name)
def test_the_example_rosters_load(path):
    assert names(path)


def test_a_roster_with_every_ai_henchmen_key_loads():
    managed = {"manage": True, "context": 2048, "ttl_s": 60, "mem_gb": 3, "ollama_native": False, "think": False}
    hosted = {"base_url": "https://models.example/v1", "cloud": True, "key_env": "KEY", "limits": {"rpm": 5}}
    models = {
        "a": {"backend": "lmstudio", "model": "maker/a", "kind": "fast", "timeout": 9, "knowledge": True},
        "b": {"backend": "ollama", "model": "b:1b"} | managed,
        "c": {"backend": "openai-compat", "model": "c", "caps": ["classify"], "constrain": "json_object"} | hosted,
        "d": {"backend": "systemone", "model": "d", "kind": "decision", "cloud": True, "key_env": "KEY"},
        "e": {"backend": "ollama", "model": "e:9b", "kind": "reasoning", "max_tokens": 2000},
    }
    voting = {"fast": ["a", "b"], "quorum": 2, "judge": "e", "fallback": ["c"], "debias": False}
    routes = {"classify": voting | {"shortcut": {"model": "d", "min_confidence": 0.8}}, "translate": {"fast": ["b"]}}
    settings = load_settings(env={"MINION_ROSTER": json.dumps({"models": models, "routes": routes})})
    assert (settings.models.keys(), settings.routes.keys()) == (models.keys(), routes.keys())


async def test_a_tool_goes_to_the_first_model_with_its_cap():
    settings = Settings(models={"a": local("a", caps=("extract",)), "b": local("b", caps=("classify",))})
    fake = FakeBackend({"label": "billing"})
    await once(settings, "classify", "hello", LABELS, backend=fake)
    assert fake.asked[0].model == "b"
    with pytest.raises(BadInput, match="no model serves summarize"):
        await once(settings, "summarize", "hello", backend=fake)


async def test_with_nothing_configured_a_running_ollama_is_used_and_named(serve, monkeypatch):
    server, news = serve(Ollama({"label": "billing"})), []
    server.installed = {
        "embedder:latest": {"capabilities": ["embedding"], "size": 10**9},
        "far:latest": {"remote_host": "https://models.example", "size": 10**9},
        "toy:latest": {"size": 10**8},
        "huge:latest": {"size": 10**11},
        "tiny:latest": {},
    }
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    async with open_runtime(progress=news.append) as crew:
        await crew.classify("hello", LABELS)
    assert server.chats[0]["model"] == "tiny:latest:local"
    assert f"tiny:latest on ollama at {server.url}" in news[0].message


async def test_then_lm_studio_and_then_the_built_in_model(serve, monkeypatch):
    pools, server = Pools(), serve(LMStudio())
    monkeypatch.setenv("LMSTUDIO_HOST", server.url)
    monkeypatch.setenv("PATH", "")
    assert (await discover(pools)).backend == "lmstudio"
    server.installed = {"embedder": {"type": "embedding"}}
    assert (await discover(pools)).backend == "builtin"
    await pools.aclose()
