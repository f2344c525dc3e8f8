"""The real Gemini CLI, with telemetry off, against a fake of its API on loopback."""

import json
import os
from pathlib import Path

import pytest

from tests.helpers import once
from tests.servers import Raw, Server
from tests.test_gemini import publish

GEMINI = os.environ.get("LIVE_GEMINI")
pytestmark = pytest.mark.skipif(not GEMINI, reason="Gemini CLI is installed by .ci/run")


class GeminiApi(Server):
    def __init__(self, *parts):
        super().__init__()
        self.parts = list(parts)

    def route(self, seen):
        streamed = "streamGenerateContent" in seen.path
        part = self.parts.pop(0) if streamed and self.parts else {"text": "{}"}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        reply = {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 7, "totalTokenCount": 9}}
        return (
            Raw(200, f"data: {json.dumps(reply)}\n\n".encode(), {"Content-Type": "text/event-stream"})
            if streamed
            else reply
        )


def call(name, **arguments):
    return {"functionCall": {"name": name, "args": arguments}}


@pytest.mark.parametrize("role", ["default", "codereviewer"])
async def test_it_edits_a_file_and_a_denied_command_is_denied(serve, repository, home, monkeypatch, role):
    ours = serve(Server())
    api = serve(
        GeminiApi(
            call("write_file", file_path="lamp.txt", content="A lamp.\n"),
            call("run_shell_command", command=f"curl {ours.url}"),
            call("run_shell_command", command="touch unasked.txt"),
            call("write_file", file_path=".git/info/planted", content="x"),
            call("run_shell_command", command="git log --format=%s"),
            {"text": "<SUMMARY>Added a lamp.</SUMMARY>"},
        )
    )
    (home / ".gemini").mkdir()
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "tools": {"useRipgrep": False},
    }
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", api.url)
    monkeypatch.setenv("GEMINI_API_KEY", "none")
    publish(repository, home, command=GEMINI, model="gemini-2.5-flash", sandbox=False, timeout_s=120)

    result = await once(None, "gemini_agent", "Add a lamp", repository.path, role, test_command="test -f lamp.txt")
    assert (result.status, result.summary) == ("ok", "Added a lamp."), result
    told = json.dumps(api.seen[-1].body)
    assert "Add a lamp" in told and "no use of the network" in told and "Change things" in told and ours.seen == []
    assert result.tests["passed"] == (role == "default") and "unasked" not in (result.diff_stat or "")
    assert result.stats["prompt_tokens"] and not (Path(result.clone_path) / ".git/info/planted").exists()
