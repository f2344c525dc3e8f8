"""What a scripted model says to an agent."""

import json

from tests.servers import Raw, completion


def turn(*calls, **named):
    """`turn(add={"a": 1})`, or pairs where a tool is called twice."""
    asked = [{"tool_name": name, "args": arguments} for name, arguments in (*calls, *named.items())]
    return {"next_thought": "Hm.", "next_tools": asked}


def finish(text="Done."):
    return turn(_finish={"final_response": text})


def api_call(name, arguments):
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return Raw(200, completion(None, "tool_calls", tool_calls=[call]))


def last(body):
    return body["messages"][-1]["content"]


def offered(body):
    schema = body.get("format") or body["response_format"]["json_schema"]["schema"]
    calls = [each["properties"] for each in schema["properties"]["next_tools"]["items"]["anyOf"]]
    return {call["tool_name"]["enum"][0]: call["args"] for call in calls}


def edits(*changes):
    return turn(
        edit_files={"edits": [dict(zip(("path", "old_text", "new_text"), each, strict=True)) for each in changes]}
    )


def everything_sent(server):
    return json.dumps(server.chats)
