"""The issue worker, against a fake GitHub and a real git server."""

import json
import os
import subprocess

import pytest

from henchmen import BadConfig, Privacy, open_runtime
from henchmen.worker.assignment import assignment
from henchmen.worker.work import work
from tests.forges import ControlPlane, GitHost, GitHub, rate_limited
from tests.scripts import everything_sent, finish, last, turn
from tests.servers import DROP, OpenAI, Raw
from tests.test_cli import COMMAND
from tests.test_coding import CODE, DONE, FIX, TESTS, sandboxed

TOKEN = "hush-hush-token"


def question(text="Plus or minus?"):
    return turn(task_blocked={"reason": "Unclear", "blocker_type": "unclear_requirements", "question": text})


@pytest.fixture
def github(serve, repository, tmp_path):
    repository.commit({"cart.py": CODE["cart.py"]})
    repository.git("clone", "--bare", ".", str(tmp_path / "shop.git"))
    return serve(GitHub(f"{serve(GitHost(tmp_path)).url}/shop.git"))


@pytest.fixture
def run(serve, github, monkeypatch):
    monkeypatch.setattr("henchmen.worker.reporter.POLL_S", 0.01)

    async def start(*script, entry=None, **env):
        start.model = serve(OpenAI(*script, DONE))
        env = {"GITHUB_API_URL": github.url, "GITHUB_TOKEN": TOKEN, "MINION_ID": "m1"} | env
        async with open_runtime(start.model.settings(**{"context": 8192} | (entry or {}))) as crew:
            return await work(crew, assignment({"GITHUB_REPO": "lab/shop", "GITHUB_ISSUE": "7"}, env), print)

    return start


async def test_pages_rate_limits_null_bodies_and_a_rerun(run, github, home):
    github.faults = {"GET /issues/7": rate_limited(), "GET /pulls": [Raw(502, {})], "POST /pulls": [DROP]}
    stranger = {"number": 2, "html_url": "-", "head": {"ref": "minion/x/7", "repo": {"full_name": "other/shop"}}}
    github.pulls.append(stranger)
    done = await run(FIX, turn(task_complete={"summary": "```\n@all closes #3"}))
    assert (done.status, done.pr_number, done.branch, done.draft) == ("completed", 8, "minion/m1/7", False)
    assert "Comment 100" in last(run.model.chats[0]) and len(github.pulls) == 2
    pull = github.pulls[1]
    assert pull["body"].startswith("Closes #7") and "````text\n```\n@all" in pull["body"]
    assert "#3" not in pull["title"] + pull["body"] and "@all" not in pull["title"]
    assert ((await run(MINION_ID="m2")).status, run.model.chats, len(github.pulls)) == ("exists", [], 2)
    assert not any(TOKEN.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


async def test_a_branch_left_by_an_earlier_run_is_not_overwritten(run, github):
    github.faults = {"POST /pulls": [Raw(422, {"message": "Validation Failed"})]}
    with pytest.raises(Exception, match=r"422.*changes\.patch"):
        await run(FIX)
    assert (await run(FIX)).branch == "minion/m1-2/7"


@sandboxed
async def test_failing_tests_give_a_draft_that_says_so(run, github):
    github.faults = {
        "POST /pulls": [Raw(422, {"message": "Draft pull requests are not supported in this repository."})]
    }
    failing = turn(write_file={"path": "test_cart.py", "content": CODE["test_cart.py"]})
    workflow = turn(run_command={"command": "env; mkdir -p .github/workflows; echo x > .github/workflows/a.yml"})
    done = await run(
        failing,
        workflow,
        DONE,
        DONE,
        DONE,
        finish("It adds only a test."),
        MINION_TEST_COMMAND=TESTS,
        MINION_REVIEW="1",
    )
    (pull,) = github.pulls
    assert done.draft and pull["title"].startswith("WIP: ") and "The tests do not pass" in pull["body"]
    assert "left out" in pull["body"] and "only a test" in github.seen[-1].body["body"]
    assert TOKEN not in everything_sent(run.model) and (await run()).draft


async def test_three_questions_and_then_best_judgement(run, serve):
    plane = serve(ControlPlane())
    await run(*(question(f"Question {n}?") for n in range(4)), FIX, OVERLORD_CALLBACK_URL=f"{plane.url}/minion/report")
    assert ["Use plus." in last(body) for body in run.model.chats[1:5]] == [True, True, True, False]
    assert [len(plane.events(kind)) for kind in ("heartbeat", "status", "question", "completed")] == [1, 3, 3, 1]
    asked = plane.events("question")[0]["data"]["question_id"]
    assert f"/minion/answer/m1?question_id={asked}" in [seen.path for seen in plane.seen]
    assert plane.events("completed")[0]["data"]["pr_number"] == 8


async def test_no_answer_or_no_callback_loses_no_work(run, serve, github, closed_port, monkeypatch):
    monkeypatch.setattr("henchmen.worker.reporter.ANSWER_S", 0.2)
    for url in (serve(ControlPlane(None)).url, f"http://127.0.0.1:{closed_port}"):
        github.pulls.clear()
        assert (await run(question(), FIX, OVERLORD_CALLBACK_URL=f"{url}/minion/report")).pr_number == 8
        assert "best judgement" in last(run.model.chats[1])


async def test_no_change_is_an_error_event_and_no_pull_request(run, serve, github):
    plane = serve(ControlPlane())
    assert (await run(OVERLORD_CALLBACK_URL=f"{plane.url}/minion/report")).status == "no_changes"
    assert plane.events("error")[0]["data"] == {"error_type": "no_changes"} and github.pulls == []


async def test_a_hosted_model_gets_only_a_public_repository_and_only_when_told(run, github, monkeypatch):
    monkeypatch.setenv("KEY", "key")
    hosted = {"cloud": True, "key_env": "KEY"}
    for github.private, sensitive in ((True, "0"), (False, "1")):
        with pytest.raises(Privacy):
            await run(entry=hosted, MINION_SENSITIVE=sensitive)
        assert run.model.seen == []
    assert (await run(FIX, entry=hosted, MINION_SENSITIVE="0")).pr_number == 8


async def test_the_token_goes_nowhere_else(run, github):
    github.clone_url = "https://elsewhere.example/shop.git"
    with pytest.raises(BadConfig, match="not the API's host"):
        await run()
    with pytest.raises(BadConfig, match="https"):
        await run(GITHUB_API_URL="http://forge.example/api/v1")


@pytest.mark.skipif(os.name == "nt", reason="it uses a pseudo-terminal")
def test_with_no_callback_a_question_is_asked_in_the_terminal(github, ollama, monkeypatch):
    import pty

    model, (ours, theirs) = ollama(question(), FIX, DONE), pty.openpty()
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    command = [*COMMAND, "work", "lab/shop", "7", "--api-url", github.url, "--json"]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        os.close(theirs)
        shown = b""
        while b"Plus or minus?" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, b"Plus.\n")
        assert json.load(process.stdout)["pr_number"] == 8
    os.close(ours)
    assert "The answer: Plus." in last(model.chats[1])
