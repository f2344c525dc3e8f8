"""What it takes to call every tool: a model that obliges, a repository, and a web that is only in memory."""

import random
import socket
import subprocess

import httpx
import trio

from henchmen.evals.planted import fake_secret
from tests.helpers import LABELS, fields

SECRET = fake_secret(random.Random(1))
NO_COMMIT = "0" * 40
PUBLIC = "93.184.215.14"  # never connected to: the transport is in memory
_WRITTEN = {"summary": "Lamps were ordered.", "subject": "Add lamps", "body": "", "translation": "Tres lámparas, 3."}


def obliging(body):
    """The first answer that the request's schema allows."""
    schema = body.get("format") or body.get("response_format", {}).get("json_schema", {}).get("schema")

    if schema and "next_tools" in schema["properties"]:
        return {"next_thought": "", "next_tools": [{"tool_name": "task_complete", "args": {"summary": "Done."}}]}

    def value(name, shape):
        if shape.get("type") == "array":
            return shape["items"].get("enum", [])[:1]
        return shape["enum"][0] if "enum" in shape else _WRITTEN.get(name, 3 if name == "count" else "Yes")

    return {name: value(name, shape) for name, shape in schema["properties"].items()} if schema else "?"


class Repository:
    def __init__(self, folder):
        self.folder, self.path = folder, str(folder)
        folder.mkdir()
        self.git("init", "--initial-branch=main")
        self.commit({"README": "A shop.\n"})
        self.git("tag", "start")

    def git(self, *arguments, check=True):
        who = "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "core.autocrlf=false"
        return subprocess.run(["git", *who, *arguments], cwd=self.folder, capture_output=True, text=True, check=check)

    def stage(self, files):
        """None deletes a file."""
        for name, content in files.items():
            file = self.folder / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all", "--force")

    def commit(self, files, message="Change things"):
        self.stage(files)
        self.git("commit", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD").stdout.strip()


class Web(trio.abc.HostnameResolver):
    """`pages` maps a URL, without its scheme, to a response or to a function that gives one."""

    def __init__(self):
        self.pages, self.addresses, self.lookups, self.requests = {}, {}, [], []

    async def getaddrinfo(self, host, port, *_, **__):
        self.lookups.append(name := host.decode())
        found = self.addresses.get(name, [PUBLIC])
        if not found:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, 0)) for address in found]

    async def getnameinfo(self, *_):
        raise OSError

    def transport(self):
        def answer(request):
            self.requests.append(request)
            page = self.pages.get(request.headers["host"] + request.url.path, httpx.Response(404))
            return page() if callable(page) else page

        return httpx.MockTransport(answer)


def every_call(repository, web, text):
    """For each tool, its arguments and the keys that its result must have."""
    repository.commit({"note.txt": text}, message=text)
    repository.stage({"more.txt": f"Yes, {text}"})
    web.pages["shop.example.com/"] = lambda: httpx.Response(200, text=text)
    folder, path = repository.path, f"{repository.path}/note.txt"
    diff = repository.git("diff", "start", "HEAD").stdout
    labels, schema = {"labels": LABELS, "hint": "be brief"}, {"schema": fields(count="integer"), "hint": ""}
    described = labels | {"descriptions": {"billing": "money"}}
    items, files = {"items": [{"id": "a", "text": text}]}, {"folder": folder, "pattern": "*.txt"}
    in_range = {"folder": folder, "range": "start..HEAD"}
    scanned = "range base head merge_base commits files skipped found ok failed complete chunks"
    inline = {
        "classify": ({"text": text} | described, "label"),
        "tag": ({"text": text, "max_labels": 2} | labels, "labels"),
        "extract": ({"text": text} | schema, "count"),
        "summarize": ({"text": text, "max_words": 20}, "summary"),
        "find_sensitive": ({"text": text}, "found spans"),
        "same": ({"a": text, "b": "3 lamps were ordered.", "hint": ""}, "verdict evidence"),
        "grounded": ({"claim": "Lamps were ordered", "source": text, "hint": ""}, "verdict quote"),
        "ask": ({"question": text}, "answer confidence"),
        "classify_batch": (items | described, "results ok failed"),
        "tag_batch": (items | labels | {"max_labels": 1}, "results ok failed"),
        "check_claims": ({"text": "Lamps were ordered.", "source": text, "hint": ""}, "claims"),
        "score": ({"text": text, "criterion": "clarity", "hint": ""}, "score quote"),
        "translate": ({"text": text, "target": "es", "hint": ""}, "translation"),
        "commit_message": ({"diff": diff, "hint": ""}, "subject body"),
        "commit_message_multi": ({"diff": diff, "hint": ""}, "subject body files steps"),
    }
    table = {"source": f"{folder}/*.txt", "out": f"{folder}/../out.csv"}
    others = {
        "lookup": ({"question": "Who ordered lamps?", "source": path}, "found answer quotes searched"),
        "classify_table": (table | labels, "out rows ok failed doubtful flagged labels answered_by"),
        "extract_table": (table | schema, "out rows ok failed doubtful flagged"),
        "check_document": ({"path": path, "source": folder}, "claims supported problems searched"),
        "read_redacted": ({"path": path}, "text replaced"),
        "local_agent": ({"task": text, "repo": folder, "max_turns": 1}, "status run_id base_commit stats"),
        "gemini_agent": ({"task": text, "repo": folder, "role": "default", "base_ref": "HEAD"}, "status message"),
        "job": ({"tool": "minion_status"}, "job tool state result"),
        "summarize_url": ({"url": "https://shop.example.com/", "max_words": 20}, "summary url truncated"),
        "route_task": ({"task": text}, "route confidence model_route escalated reason model"),
        "classify_file": ({"path": path} | labels, "label"),
        "extract_file": ({"path": path} | schema, "count"),
        "summarize_file": ({"path": path, "max_words": 20}, "summary"),
        "classify_files": (files | described, "results ok failed"),
        "tag_files": (files | labels | {"max_labels": 1}, "results ok failed"),
        "scan_diff": (in_range | {"chunk_chars": 500}, scanned),
        "commit_message_staged": ({"folder": folder, "hint": ""}, "subject body files skipped"),
        "commit_message_files": (in_range | {"hint": ""}, "subject body files skipped commits steps"),
        "privacy_class_of": ({"path": path}, "path class matched map"),
        "minion_status": ({}, "models note"),
        "minion_report": ({"days": 1.5}, "calls"),
        "minion_unload": ({"name": "main"}, "model state"),
        "minion_load": ({"name": "main"}, "model state context ttl_s load_s"),
    }
    calls = {name: (arguments | {"source_path": path}, keys) for name, (arguments, keys) in inline.items()} | others
    return {name: (arguments, set(keys.split())) for name, (arguments, keys) in calls.items()}
