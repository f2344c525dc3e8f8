"""The command, run as a process."""

import json
import os
import signal
import subprocess
import sys

import pytest

from henchmen.config.loading import load_settings
from tests.helpers import fields
from tests.servers import DROP, HANG, Ollama, Raw, text_of

COMMAND = [sys.executable, "-m", "henchmen"]
NOTE = "Åsa Lind ordered 3 lamps.\nThey ship on Monday."


def henchmen(*arguments, stdin=""):
    return subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("way", ["argument", "stdin", "utf-8", "utf-8-sig", "utf-16"])
def test_text_comes_from_an_argument_stdin_or_a_file(ollama, tmp_path, way):
    server = ollama({"label": "big, late"})
    given = [NOTE] if way == "argument" else []
    if way.startswith("utf"):
        (tmp_path / "note.txt").write_text(NOTE, encoding=way, newline="\r\n")
        given = ["--file", tmp_path / "note.txt"]
    done = henchmen("classify", *given, "-l", 'billing, "big, late"', stdin=NOTE * (way == "stdin"))
    assert (done.returncode, done.stdout, done.stderr) == (0, "big, late\n", "")
    assert text_of(server.chats[-1]) == NOTE


def test_each_tool_has_readable_and_json_output(ollama, tmp_path):
    ollama(
        lambda body: (
            {"who": "Åsa Lind"}
            if "Fields" in body["messages"][-1]["content"]
            else {"verdict": "supported", "summary": "Lamps were ordered."}
        )
    )
    (tmp_path / "schema.json").write_text(json.dumps(fields(who="string")))
    assert henchmen("extract", NOTE, "--schema", tmp_path / "schema.json").stdout == '{\n  "who": "Åsa Lind"\n}\n'
    assert henchmen("summarize", NOTE, "--max-words", 9).stdout == "Lamps were ordered.\n"
    assert henchmen("grounded", "They ship Monday", NOTE).stdout == "supported\n> They ship on Monday.\n"
    assert json.loads(henchmen("grounded", "They ship Monday", "--json", stdin=NOTE).stdout) == {
        "verdict": "supported",
        "quote": "They ship on Monday.",
    }


@pytest.mark.parametrize(
    ("answer", "more", "status", "code"),
    [
        ("no idea", [], 1, "MINION_SCHEMA"),
        (None, ["-l", "a"], 2, "MINION_BAD_INPUT"),
        (None, ["--config", "absent.toml"], 3, "MINION_BAD_CONFIG"),
        (DROP, [], 4, "MINION_DOWN"),
        (Raw(429, {}, {"Retry-After": 0}), [], 6, "MINION_RATE_LIMITED"),
    ],
)
def test_a_failure_has_its_exit_code(ollama, answer, more, status, code):
    ollama(answer)
    done = henchmen("classify", "hello", "-l", "a,b", "--json", *more)
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (status, code)
    assert done.stderr.startswith(f"{code}: ")


def test_a_refusal_for_privacy_has_its_exit_code(ollama, monkeypatch):
    ollama()
    monkeypatch.setenv("MINION_MODEL", "big:cloud")
    assert henchmen("summarize", NOTE).returncode == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [("Åsa".encode("cp1252"), "not UTF-8"), (b"a\0b", "NUL"), (b"", "blank"), (b"x" * 1_000_001, "limit of 1,000,000")],
    ids=["legacy", "binary", "empty", "large"],
)
def test_an_unreadable_file_names_the_cause(ollama, tmp_path, content, cause):
    ollama()
    (tmp_path / "note.txt").write_bytes(content)
    done = henchmen("summarize", "-f", tmp_path / "note.txt")
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_a_files_name_is_not_mistaken_for_text_and_its_content_never_goes_to_the_cloud(ollama):
    server = ollama()
    assert "pass --file" in henchmen("summarize", __file__).stderr
    assert "local models only" in henchmen("summarize", "-f", __file__, "--no-sensitive").stderr
    assert server.seen == []


def test_a_model_cannot_send_commands_to_the_terminal(ollama):
    ollama({"summary": "lamps \x1b[m\x9b"})
    assert henchmen("summarize", NOTE).stdout == "lamps \\u001b[m\\u009b\n"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGINT to send")
def test_an_interrupt_ends_the_request_quietly(ollama):
    server = ollama(HANG)
    with subprocess.Popen([*COMMAND, "summarize", NOTE], stderr=subprocess.PIPE) as process:
        assert server.hanging.wait(20)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)


def test_init_writes_a_file_that_is_found_and_never_replaced_unasked():
    assert henchmen("init", "--backend", "ollama", "--model", 'odd"name').returncode == 0
    assert henchmen("init").returncode == 1
    assert load_settings().models["main"].model == 'odd"name'
    assert henchmen("init", "--force").returncode == 0
    assert load_settings().models["main"].backend == "builtin"


def test_help_imports_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"trio", "httpx", "mcp", "jsonschema", "numpy"}


def test_two_processes_take_turns_on_a_server_and_share_an_rpm_limit(serve, tmp_path):
    flying, most = [], []

    def slowly(body):
        flying.append(body["model"])
        most.append(len(flying))
        server.stopping.wait(0.5)
        flying.pop()
        return {"summary": "Lamps."}

    server = serve(Ollama(slowly))
    server.installed["other:latest"] = {}
    for name in ("tiny", "other"):
        model = {"backend": "ollama", "model": name, "base_url": server.url, "limits": {"rpm": 2}}
        (tmp_path / name).write_text(json.dumps({"models": {"main": model}}))
    commands = [[*COMMAND, "summarize", NOTE, "--config", tmp_path / name] for name in ("tiny", "other") * 3]
    processes = [subprocess.Popen(each, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for each in commands]
    assert sorted(process.wait() for process in processes) == [0, 0, 0, 0, 6, 6]
    assert most == [1, 1, 1, 1]
