"""What the workspace agent is told. A small model learns more from a worked case than from rules."""

import json
from collections.abc import Collection

from henchmen.actors.backends.base import Message, ToolCall

INSTRUCTIONS = (
    "You work on the files of one folder. Look before you answer, and say only what the files show. Change a file only"
    " if the task asks for that, and read it first."
)

_Step = tuple[str, str, dict[str, object], str]
_CASES: tuple[tuple[str, list[_Step], str], ...] = (
    (
        "Which file mentions the ferry, and when does it sail?",
        [
            (
                "I will search for the word.",
                "search_text",
                {"query": "ferry"},
                "trips/north.md:4: The ferry sails at 9:40.",
            )
        ],
        "trips/north.md says that the ferry sails at 9:40.",
    ),
    (
        "In kiln.ini, make the heat 900.",
        [
            ("I will read the file first.", "read_file", {"path": "kiln.ini"}, "hours = 6\nheat = 750\n"),
            (
                "I will replace that text.",
                "edit_files",
                {"edits": [{"path": "kiln.ini", "old_text": "heat = 750", "new_text": "heat = 900"}]},
                "Done: kiln.ini changed.",
            ),
        ],
        "The heat in kiln.ini is now 900.",
    ),
)


def examples(offered: Collection[str]) -> list[Message]:
    """Those that use only tools that are on offer."""
    messages = []
    for task, steps, answer in _CASES:
        if all(tool in offered for _, tool, _, _ in steps):
            messages.append(Message("user", f"(An example, in another folder.) {task}"))
            for thought, tool, arguments, result in steps:
                call = ToolCall(f"example{len(messages):02}", tool, json.dumps(arguments))
                messages += [Message("assistant", thought, (call,)), Message("tool", result, answers=call)]
            messages.append(Message("assistant", answer))
    return messages
