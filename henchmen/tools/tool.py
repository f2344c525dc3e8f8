"""What a tool is. Its MCP schema, subcommand, Python method and reference entry all derive from one of these."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Generic, ParamSpec, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from henchmen.config.errors import BadInput
from henchmen.config.typed import typed

if TYPE_CHECKING:
    from henchmen.tools.call import Call

MAX_TEXT_CHARS = 5_000_000
MAX_HINT_CHARS = 2000

Hint = Annotated[str, Meta(max_length=MAX_HINT_CHARS, description="Guidance for the model")]


class Arguments(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    sensitive: Annotated[bool, Meta(description="False lets cloud models read the text")] = True
    source_path: Annotated[str, Meta(description="Where the text came from, for the privacy map")] = ""


class Result(Struct, kw_only=True, omit_defaults=True):
    """`meta` tells how the call was answered, when the `meta` setting is on."""

    meta: dict[str, Any] | None = msgspec.field(default=None, name="_minion")

    def to_json(self) -> dict[str, Any]:
        """The result as the MCP server and `--json` give it."""
        return cast(dict[str, Any], msgspec.to_builtins(self))


P = ParamSpec("P")
R = TypeVar("R", bound=Result)


@dataclass(frozen=True, kw_only=True)
class Tool(Generic[P, R]):
    name: str
    description: str
    arguments: Callable[P, Arguments]
    result: type[R]
    run: Callable[[Call, Any], Awaitable[R]]
    show: Callable[[R], str]  # for a person at a terminal
    text_field: str = "text"  # the argument that a file or stdin can fill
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
        for field in self.argument_type.__struct_fields__[: self._required()]:
            if isinstance(text := getattr(arguments, field), str):
                if not text.strip():
                    raise BadInput(f"{field} is blank")
                if len(text) > MAX_TEXT_CHARS:
                    raise BadInput(f"{field} has {len(text):,} characters, and the limit is {MAX_TEXT_CHARS:,}")
        return arguments

    def _required(self) -> int:
        return len(self.argument_type.__struct_fields__) - len(self.argument_type.__struct_defaults__)

    def schemas(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The JSON Schemas of the arguments and the result."""
        return _schema(self.argument_type), self.output_schema or _schema(self.result)


def _schema(kind: type) -> dict[str, Any]:
    # MCP wants an object at the top, where msgspec would put a $ref.
    _, parts = msgspec.json.schema_components([kind], ref_template="#/$defs/{name}")
    top = {key: value for key, value in parts.pop(kind.__name__).items() if key not in ("title", "description")}
    return top | ({"$defs": parts} if parts else {})


def with_hint(instructions: str, hint: str) -> str:
    return f"{instructions}\nGuidance: {hint.strip()}" if hint.strip() else instructions
