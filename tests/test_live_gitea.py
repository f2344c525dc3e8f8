"""From an issue to a pull request on a real Gitea, configured wholly by the environment."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from tests.forges import ControlPlane
from tests.scripts import last
from tests.servers import OpenAI
from tests.test_cli import henchmen
from tests.test_coding import CODE, DONE, FIX
from tests.test_worker import question

GITEA = os.environ.get("LIVE_GITEA")
pytestmark = pytest.mark.skipif(not GITEA, reason="Gitea is installed by .ci/run")

SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "app.ini").write_text(SETTINGS.format(port=port))
    command = [GITEA, "--work-path", tmp_path / "gitea", "--config", tmp_path / "app.ini"]
    subprocess.run([*command, "migrate"], check=True, capture_output=True)
    user = "--username", "lab", "--email", "lab@example.org", "--random-password", "--must-change-password=false"
    subprocess.run([*command, "admin", "user", "create", *user], check=True, capture_output=True)
    making = "admin", "user", "generate-access-token", "--username", "lab", "--scopes", "all", "--raw"
    token = subprocess.check_output([*command, *making], text=True).split()[-1]
    url, headers = f"http://127.0.0.1:{port}", {"authorization": f"token {token}"}
    with (
        subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False, timeout=60) as api,
    ):
        for _ in range(600):
            with suppress(httpx.TransportError):
                api.get("/version")
                break
            time.sleep(0.1)
        try:
            yield url, token, api
        finally:
            server.terminate()


def test_an_issue_becomes_a_pull_request_whose_tests_pass(gitea, serve, repository, monkeypatch):
    url, token, api = gitea
    api.post("/user/repos", json={"name": "shop", "private": True, "default_branch": "main"}).raise_for_status()
    repository.commit(CODE | {"test_cart.py": "import cart\n\ndef test_add():\n    assert cart.add(1, 2) == 3\n"})
    repository.git("-c", f"http.extraHeader=Authorization: token {token}", "push", f"{url}/lab/shop.git", "main")
    for _ in range(600):  # Gitea takes in a push in the background
        if api.get("/repos/lab/shop/pulls").is_success:
            break
        time.sleep(0.1)
    api.post("/repos/lab/shop/issues", json={"title": "add subtracts", "body": "1 and 2 give -1."}).raise_for_status()
    api.post("/repos/lab/shop/issues/1/comments", json={"body": "It is in cart.py."}).raise_for_status()

    model, plane = serve(OpenAI(question(), FIX, DONE)), serve(ControlPlane())
    variables = {"MINION_ID": "m1", "GITHUB_REPO": "lab/shop", "GITHUB_ISSUE": "1", "GITHUB_TOKEN": token}
    variables |= {"GITHUB_API_URL": f"{url}/api/v1", "OVERLORD_CALLBACK_URL": f"{plane.url}/minion/report"}
    for name, value in (variables | {"NEBULUS_BASE_URL": f"{model.url}/v1", "NEBULUS_MODEL": "tiny"}).items():
        monkeypatch.setenv(name, value)
    done = henchmen("work", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["tests"]["passed"], done
    assert "It is in cart.py." in last(model.chats[0]) and "Use plus." in last(model.chats[1])
    assert henchmen("work").stdout.startswith("exists: ") and token not in done.stdout + done.stderr

    (pull,) = api.get("/repos/lab/shop/pulls").json()
    assert (pull["head"]["ref"], pull["draft"]) == ("minion/m1/1", False) and pull["body"].startswith("Closes #1")
    assert "a + b" in api.get("/repos/lab/shop/raw/cart.py", params={"ref": "minion/m1/1"}).text
    assert plane.events("completed")[0]["data"]["pr_url"] == pull["html_url"]
