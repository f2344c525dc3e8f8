"""What a tool is. Its MCP schema, subcommand, Python method and reference entry all derive from one of these."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, ParamSpec, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from henchmen.config.errors import BadInput, SchemaError
from henchmen.config.typed import typed

if TYPE_CHECKING:
    from henchmen.tools.call import Call
    from henchmen.tools.errand import Errand

MAX_TEXT_CHARS = 5_000_000
MAX_HINT_CHARS = 2000

Hint = Annotated[str, Meta(max_length=MAX_HINT_CHARS, description="Guidance for the model")]
Sensitive = Annotated[bool, Meta(description="False lets cloud models read the text")]
FOR_PEOPLE = "unmask"  # the argument that no MCP caller sees or may pass
# These recur in many tools, so the MCP server's instructions explain them once.
_EXPLAINED_ONCE = ("sensitive", "source_path", "hint")
SourceName = Annotated[str, Meta(description="A file, folder, glob, URL, or git range as FOLDER@BASE..HEAD")]


class Arguments(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A tool whose arguments have no `sensitive` is always local."""


class InlineArguments(Arguments, frozen=True, kw_only=True):
    sensitive: Sensitive = True
    source_path: Annotated[str, Meta(description="Where the text came from, for the privacy map")] = ""


class MaskedArguments(Arguments, frozen=True, kw_only=True):
    unmask: Annotated[bool, Meta(description="Show secrets in clear. Not for MCP callers")] = False


class Result(Struct, kw_only=True, omit_defaults=True):
    """`meta` tells how the call was answered, when the `meta` setting is on."""

    meta: dict[str, Any] | None = msgspec.field(default=None, name="_minion")

    def to_json(self) -> dict[str, Any]:
        """The result as the MCP server and `--json` give it."""
        return cast(dict[str, Any], msgspec.to_builtins(self))

    def alarm(self) -> Literal["found", "incomplete"] | None:
        """Why a command that gave this result should not exit with 0."""
        return None


class Facts(Result, kw_only=True):
    """A result whose keys depend on the configuration."""

    data: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return self.data


P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=Result)
A = TypeVar("A", bound=Arguments)


def as_json(result: Result) -> str:
    return json.dumps(result.to_json(), indent=2, ensure_ascii=False)


def one_call(work: Callable[[Call, A], Awaitable[R]]) -> Callable[[Errand, A], Awaitable[R]]:
    """For a tool that asks its route about the texts that it was given."""
    return lambda errand, given: errand.call(lambda call: work(call, given), sum(map(len, texts_of(given).values())))


def texts_of(arguments: Arguments) -> dict[str, str]:
    """The required arguments that are strings."""
    required = arguments.__struct_fields__[: len(arguments.__struct_fields__) - len(arguments.__struct_defaults__)]
    return {name: value for name in required if isinstance(value := getattr(arguments, name), str)}


@dataclass(frozen=True, kw_only=True)
class Tool(Generic[P, R]):
    name: str
    description: str
    arguments: Callable[P, Arguments]
    result: type[R]
    run: Callable[[Errand, Any], Awaitable[R]]
    show: Callable[[R], str] = as_json  # for a person at a terminal
    text_field: str | None = None  # the argument that a file or stdin can fill
    route: str | None = None  # whose models answer, and what its calls are logged as
    piped_field: str | None = None  # the argument for which `-` means stdin
    long: bool = False  # over MCP, a slow call becomes a job and a large reply is capped
    read_only: bool = True
    open_world: bool = False
    output_schema: dict[str, Any] | None = None  # where `to_json` differs from the result's fields

    @property
    def argument_type(self) -> type[Arguments]:
        return cast(type[Arguments], self.arguments)

    def parse(self, given: object) -> Arguments:
        try:
            arguments = typed(given, self.argument_type, "", BadInput)
            msgspec.json.encode(arguments)
        except UnicodeEncodeError:
            raise BadInput("an argument is not valid Unicode: it holds half of a surrogate pair") from None
        except (TypeError, RecursionError) as cause:
            raise BadInput(f"an argument is not plain JSON data: {cause}") from None
        for name, text in texts_of(arguments).items():
            check_text(name, text)
        return arguments

    def schemas(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The JSON Schemas of the arguments and the result."""
        open_ended = {"type": "object"} if issubclass(self.result, Facts) else None
        return _schema(self.argument_type), self.output_schema or open_ended or _schema(self.result)

    def listed_arguments(self) -> dict[str, Any]:
        """The arguments' schema for a calling model, which pays for each word of it in every conversation."""
        schema = _schema(self.argument_type)
        shapes = {
            name: {"type": shape["type"], "default": shape["default"]} if name in _EXPLAINED_ONCE else shape
            for name, shape in schema["properties"].items()
            if name != FOR_PEOPLE
        }
        return {key: value for key, value in schema.items() if key != "additionalProperties"} | {"properties": shapes}


def check_text(name: str, text: str) -> None:
    if not text.strip():
        raise BadInput(f"{name} is blank")
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise BadInput(f"{name} is not valid Unicode: it holds half of a surrogate pair")
    if len(text) > MAX_TEXT_CHARS:
        raise BadInput(f"{name} has {len(text):,} characters, and the limit is {MAX_TEXT_CHARS:,}")


def object_schema(**properties: dict[str, Any]) -> bytes:
    """The shape of a model's reply."""
    shape = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return msgspec.json.encode(shape)


def reply_as(answer: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(answer, kind)
    except msgspec.ValidationError as cause:
        # Without the value, which is the model's own text.
        problem = re.sub(r"(?s)(Invalid enum value) .*?( - at `[^`]*`)?$", r"\1\2", str(cause))
        raise SchemaError(f"the reply is not of the shape asked for: {problem}") from None


def _schema(kind: type) -> dict[str, Any]:
    # MCP wants an object at the top, where msgspec would put a $ref.
    _, parts = msgspec.json.schema_components([kind], ref_template="#/$defs/{name}")
    top = {key: value for key, value in parts.pop(kind.__name__).items() if key not in ("title", "description")}
    return top | ({"$defs": parts} if parts else {})


def with_hint(instructions: str, hint: str) -> str:
    return f"{instructions}\nGuidance: {hint.strip()}" if hint.strip() else instructions
