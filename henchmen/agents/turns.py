"""Get one valid turn from a model: by its API's own tool calls, or as a `{next_thought, next_tools}` envelope."""

import json
import logging
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from henchmen.actors.backends.base import Message, Reply, Request, ToolCall
from henchmen.actors.backends.failures import NoEffort, NoSchema
from henchmen.actors.callers import Caller
from henchmen.actors.replies import read_answer
from henchmen.agents import envelope
from henchmen.agents.run import Run
from henchmen.agents.toolset import AgentTool, Json, from_function
from henchmen.config.errors import SchemaError, StructuredOutputError
from henchmen.config.typed import nearest, typed

MAX_CALLS = 32  # in one turn
REPEATED_CHARS = 400

log = logging.getLogger("henchmen")


def _finish(final_response: str) -> None:
    """Give the answer, and end."""


FINISH = from_function(_finish)


class OutputCut(Exception):
    pass


class Step(NamedTuple):
    call: ToolCall
    tool: AgentTool
    arguments: Json


class _Asked(Struct):
    tool_name: str
    args: dict[str, Any] = {}


class _Envelope(Struct):
    next_tools: list[_Asked]
    next_thought: str = ""


class Turns:
    def __init__(self, run: Run) -> None:
        brief = run.brief
        self._run, self._brief, self._effort = run, brief, brief.effort
        self._tools = {tool.name: tool for tool in (*brief.tools, *[FINISH] * (brief.ends_with == FINISH.name))}
        self._ending = self._tools[brief.ends_with]
        # A model that thinks first must be free to write something other than JSON.
        able = brief.model.constrain == "json_schema" and brief.model.kind == "fast"
        self._enforced = brief.structured_output == "native" or (brief.structured_output == "auto" and able)
        self._any_json = brief.model.kind == "fast"
        self.system = envelope.system(brief, list(self._tools.values()))

    async def take(self, messages: Sequence[Message], may_finish: bool, must_finish: bool) -> tuple[str, list[Step]]:
        """The thought and the calls, all of them valid. A reply that is not is sent back, with what is wrong."""
        brief = self._brief
        others = [] if must_finish else [tool for tool in brief.tools if tool is not self._ending]
        offered = [*others, *[self._ending] * (may_finish or not others)]
        shown = envelope.rendered([*messages[:1], *brief.examples, *messages[1:]], native=brief.tool_calls)
        if brief.careful and messages[-1].answers and not brief.tool_calls and len(self._run.task) <= REPEATED_CHARS:
            # After a tool's result, a small model has forgotten what it was asked.
            shown = (*shown[:-1], Message("user", f"{shown[-1].content}\nThe task: {self._run.task}"))
        for retries_left in range(brief.parse_retries, -1, -1):
            reply = Reply(text="")
            try:
                reply = await self._ask(shown, offered)
                return (
                    self._read_calls(reply) if brief.tool_calls else read_answer(reply, self._read, brief.model.model)
                )
            except StructuredOutputError:
                raise
            except SchemaError as error:
                if not retries_left:
                    raise self._cannot(
                        f"{brief.parse_retries + 1} replies in a row were not valid", error.message
                    ) from None
                self._run.usage.parse_retries += 1
                said = reply.text + "".join(f"{call.name}({call.arguments})" for call in reply.calls)
                note = f"That reply was rejected ({error.message}). Give it again, corrected."
                shown = (*shown, Message("assistant", said or "(nothing)"), Message("user", note))
        raise AssertionError("unreachable")

    async def _ask(self, messages: tuple[Message, ...], offered: list[AgentTool]) -> Reply:
        brief, usage = self._brief, self._run.usage
        if self._enforced and brief.model.constrain != "json_schema" and not brief.tool_calls:
            raise self._cannot(
                "its roster entry says that it takes no JSON Schema", f"constrain is {brief.model.constrain}"
            )
        request = Request(
            messages=messages,
            max_tokens=brief.budget.output_tokens,
            temperature=brief.temperature,
            effort=self._effort,
            fresh=True,
            prefix=hash(messages[0]),
        )
        if brief.tool_calls:
            request = replace(request, tools=envelope.functions(brief.tools) if brief.tools else None)
        elif self._enforced:
            schema, strict = envelope.schema(offered, 1 if brief.careful else MAX_CALLS, not brief.model.cloud)
            request = replace(request, schema=schema, strict=strict)
        else:
            request = replace(request, any_json=self._any_json)
        try:
            reply = await self._run.dispatcher.send(
                Caller(sensitive=self._run.sensitive), brief.model, request, lambda it: it
            )
        except (NoEffort, NoSchema) as refusal:
            self._give_way(refusal)
            return await self._ask(messages, offered)
        usage.requests += 1
        usage.uncounted += reply.prompt_tokens is None
        usage.prompt_tokens += reply.prompt_tokens or 0
        usage.completion_tokens += reply.completion_tokens or 0
        if reply.cut:
            raise OutputCut(f"a reply reached the limit of {request.max_tokens:,} tokens, or the end of the context")
        return reply

    def _give_way(self, refusal: NoEffort | NoSchema) -> None:
        """Ask for less from now on, or raise."""
        if isinstance(refusal, NoEffort) and self._effort:
            self._effort = None
        elif isinstance(refusal, NoEffort) or self._brief.tool_calls or not (self._enforced or self._any_json):
            raise refusal
        elif self._brief.structured_output == "native":
            raise self._cannot("its provider refused the JSON Schema", refusal.message) from refusal
        elif self._enforced:
            log.warning("%s refused a JSON Schema, so it is only asked for JSON", self._brief.model.model)
            self._enforced = False
        else:
            self._any_json = False

    def _read(self, answer: object) -> tuple[str, list[Step]]:
        turn = typed(answer, _Envelope, "", SchemaError)
        return turn.next_thought, self._steps([("", each.tool_name, each.args) for each in turn.next_tools])

    def _read_calls(self, reply: Reply) -> tuple[str, list[Step]]:
        if not reply.calls and reply.text.strip():
            return "", self._steps(
                [("", self._ending.name, {self._ending.parameters["required"][0]: reply.text.strip()})]
            )
        try:
            asked = [(call.id, call.name, msgspec.json.decode(call.arguments)) for call in reply.calls]
        except (msgspec.DecodeError, RecursionError):
            raise SchemaError("a call's arguments are not JSON") from None
        return reply.text, self._steps(asked)

    def _steps(self, asked: list[tuple[str, str, object]]) -> list[Step]:
        if not 0 < len(asked) <= MAX_CALLS:
            raise SchemaError(f"a turn must call 1 to {MAX_CALLS} tools")
        steps = []
        for given_id, name, arguments in asked:
            if name not in self._tools:
                raise SchemaError(f"there is no such tool; {nearest(name, self._tools)}")
            try:
                parsed = self._tools[name].parse(arguments)
            except SchemaError as error:
                raise SchemaError(f"the arguments of {name} are wrong: {error.message}") from None
            # Nine letters and digits is the one form of id that every provider takes.
            call = ToolCall(given_id or secrets.token_hex(5)[:9], name, json.dumps(arguments, ensure_ascii=False))
            steps.append(Step(call, self._tools[name], parsed))
        return steps

    def _cannot(self, why: str, original: str) -> StructuredOutputError:
        return StructuredOutputError(
            f"{self._brief.model.model} was asked for its next thought and tool calls in a fixed form, but {why}. Check"
            f' that the model takes a JSON Schema, use another, or try structured_output="prompt". Cause: {original}'
        )
