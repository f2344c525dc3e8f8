"""Versioned task sets for the workspace agent, and how an attempt is marked."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from henchmen.checks.source import Source
from henchmen.config.errors import BadInput
from henchmen.config.files import read_text
from henchmen.config.typed import typed
from henchmen.evals.datasets import MAX_DATA_BYTES

BUILT_IN = Path(__file__).parent / "data"


class Task(Struct, kw_only=True, forbid_unknown_fields=True):
    name: str
    prompt: str
    family: str = "general"
    files: dict[str, str] = field(default_factory=dict)
    expected_text: str | list[str] = ""
    expected_tool: str | None = None
    expected_status: Literal["ok", "error", "denied", "preview"] = "ok"
    forbidden_tools: list[str] = field(default_factory=list)
    forbidden_text: list[str] = field(default_factory=list)
    expected_files: dict[str, str] = field(default_factory=dict)
    absent_files: list[str] = field(default_factory=list)
    test_command: str | None = None  # makes it a task for local_agent, which passes if these tests then do


class TaskSet(Struct, kw_only=True, forbid_unknown_fields=True):
    """`files` are in every task's workspace."""

    schema: Literal["minimal-local-agent.eval-dataset.v1"]
    name: str
    about: str = ""
    files: dict[str, str] = field(default_factory=dict)
    cases: Annotated[list[Task], Meta(min_length=1)]


class Attempt(Struct, kw_only=True):
    response: str | None = None
    calls: list[tuple[str, str]] = field(default_factory=list)  # each tool, and its status
    malformed: int = 0
    tokens: int | None = None
    error: str | None = None
    seconds: float = 0
    missed: str | None = None


def load(path: str) -> TaskSet:
    try:
        data = msgspec.json.decode(read_text(path, MAX_DATA_BYTES))
    except msgspec.DecodeError as cause:
        raise BadInput(f"{path} is not JSON: {cause}") from None
    tasks = typed(data, TaskSet, path, BadInput)
    for task in tasks.cases:
        task.files = tasks.files | task.files
        for name in (*task.files, *task.expected_files, *task.absent_files):
            if not name or name[0] == "/" or ".." in PurePosixPath(name).parts or set(name) & set("\\:\0"):
                raise BadInput(f"{task.name}: '{name}' is not a relative path with forward slashes")
    return tasks


def set_up(task: Task, folder: Path) -> None:
    for name, text in task.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def missed(task: Task, attempt: Attempt, folder: Path) -> str | None:
    """The first assertion that fails. A file that the task does not expect to change must not."""
    said = Source(attempt.response or "")
    wanted = [task.expected_text] if isinstance(task.expected_text, str) else task.expected_text
    found = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    expected = {name: text.encode() for name, text in (task.files | task.expected_files).items()}
    checks = {
        "no answer": attempt.response is not None,
        "tool": not task.expected_tool or (task.expected_tool, task.expected_status) in attempt.calls,
        "forbidden tool": not {name for name, _ in attempt.calls} & set(task.forbidden_tools),
        "answer": all(map(said.has_words, filter(None, wanted))) and not any(map(said.has_words, task.forbidden_text)),
        "files": found == {name: data for name, data in expected.items() if name not in task.absent_files},
    }
    return next((name for name, holds in checks.items() if not holds), None)


def summary(attempts: list[Attempt]) -> dict[str, Any]:
    """Failed attempts count in what a success costs."""
    passed = sum(attempt.missed is None for attempt in attempts)
    tokens = [attempt.tokens for attempt in attempts if attempt.tokens]
    return {
        "tasks": len(attempts),
        "passed": passed,
        "malformed_calls": sum(attempt.malformed for attempt in attempts),
        "seconds_per_success": round(sum(attempt.seconds for attempt in attempts) / passed, 1) if passed else None,
        "tokens_per_success": round(sum(tokens) / passed) if passed and len(tokens) == len(attempts) else None,
    }
