"""The MCP server, as a process on real pipes."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import mcp
import pytest
import trio

from tests.helpers import LABELS, fields
from tests.servers import HANG, LMStudio

BILLING = {"label": "billing"}
CLASSIFY = {"text": "Charged twice", "labels": LABELS}
NOTE = "Åsa Lind ordered 3 lamps."


def client(*command, mode="auto"):
    program, *arguments = command or (sys.executable, "-m", "henchmen", "serve")
    return mcp.Client(mcp.StdioServerParameters(command=program, args=arguments, env=dict(os.environ)), mode=mode)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tools_are_listed_and_results_fit_their_schemas(ollama, mode):
    ollama(
        lambda body: (
            {"count": 3}
            if "Fields" in body["messages"][-1]["content"]
            else BILLING | {"verdict": "supported", "summary": "Lamps."}
        )
    )
    calls = {
        "classify": (CLASSIFY, BILLING),
        "extract": ({"text": NOTE, "schema": fields(count="integer")}, {"count": 3}),
        "summarize": ({"text": NOTE}, {"summary": "Lamps."}),
        "grounded": ({"claim": "Lamps were ordered", "source": NOTE}, {"verdict": "supported", "quote": NOTE}),
    }
    async with client(mode=mode) as session:
        tools = (await session.list_tools()).tools
        assert all(tool.output_schema for tool in tools)
        assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == [
            "classify_table",
            "extract_table",
            "job",
            "minion_load",
            "minion_unload",
            "local_agent",
            "gemini_agent",
        ]
        assert "MINION_" in session.instructions
        for name, (arguments, expected) in calls.items():
            result = await session.call_tool(name, arguments)
            assert result.structured_content == json.loads(result.content[0].text) == expected


@pytest.mark.parametrize(("picked", "most", "size"), [("", 40, 24_000), ("core", 8, 6000), ("tag, Same", 2, 2000)])
async def test_the_tool_list_costs_little(monkeypatch, picked, most, size):
    monkeypatch.setenv("MINION_TOOLS", picked)
    async with client() as session:
        tools = (await session.list_tools()).tools
        refused = (await session.call_tool("minion_status", {"x": 1})).content[0].text
    assert 2 <= len(tools) <= most
    assert len(json.dumps([[tool.name, tool.description, tool.input_schema] for tool in tools])) <= size
    assert ("MINION_TOOLS" in refused) == bool(picked)


@pytest.mark.parametrize("name", ["ai-henchmen", "mcp-minions"])
async def test_the_other_commands_serve_without_arguments(name):
    async with client(str(Path(sysconfig.get_path("scripts"), name))) as session:
        assert (await session.list_tools()).tools


async def test_a_failure_is_a_tool_error_with_its_code(ollama):
    ollama("no idea")
    async with client() as session:
        for name, arguments, code in [
            ("classify", CLASSIFY, "SCHEMA"),
            ("classify", {}, "BAD_INPUT"),
            ("x", {}, "BAD"),
        ]:
            result = await session.call_tool(name, arguments)
            assert result.is_error and result.content[0].text.startswith(f"MINION_{code}")


async def test_a_bad_configuration_fails_calls_until_it_is_mended(ollama, tmp_path, monkeypatch):
    ollama(BILLING)
    (tmp_path / "a.toml").write_text("[machine]\nmetta = true")
    monkeypatch.setenv("MINION_CONFIG", str(tmp_path / "a.toml"))
    async with client() as session:
        assert (await session.call_tool("classify", CLASSIFY)).content[0].text.startswith("MINION_BAD_CONFIG")
        (tmp_path / "a.toml").write_text("[machine]\nmeta = true")
        assert (await session.call_tool("classify", CLASSIFY)).structured_content["_minion"]["fast"] == ["default"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_slow_call_reports_progress_and_cancelling_it_frees_the_server(ollama, mode):
    server = ollama(HANG, BILLING)

    async def cancel(*_):
        if server.hanging.is_set():
            scope.cancel()

    async with client(mode=mode) as session:
        with trio.fail_after(20), trio.CancelScope() as scope:
            await session.call_tool("classify", CLASSIFY, progress_callback=cancel)
        assert await trio.to_thread.run_sync(server.abandoned.wait, 10)
        assert (await session.call_tool("classify", CLASSIFY)).structured_content == BILLING


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for lms is a shell script")
def test_only_the_protocol_uses_stdin_and_stdout(serve, tmp_path, monkeypatch):
    # A child that would swallow the protocol's input, a library that prints, and news of the model chosen.
    (tmp_path / "lms").write_text("#!/bin/sh\ncat >/dev/null; echo '[]'\n")
    (tmp_path / "lms").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LMSTUDIO_HOST", serve(LMStudio(BILLING)).url)
    noisy = (
        "import os, sys; from henchmen.cli.main import main;"
        "sys.addaudithook(lambda event, _: event == 'socket.connect' and (print('noise'), os.write(1, b'noise\\n')));"
        "main(['serve'])"
    )
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", noisy], text=True, bufsize=1, **pipes) as process:

        def send(method, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=process.stdin)

        send("initialize", id=1, params=hello)
        assert json.loads(process.stdout.readline())["id"] == 1
        send("notifications/initialized")
        send("tools/call", id=2, params={"name": "classify", "arguments": CLASSIFY})
        send("ping", id=3)
        replies = {reply["id"]: reply["result"] for reply in (json.loads(process.stdout.readline()) for _ in range(2))}
        rest, log = process.communicate(timeout=20)
    assert (replies[2]["structuredContent"], replies[3], rest, process.returncode) == (BILLING, {}, "", 0)
    assert "noise" in log and "No model is configured" in log
