"""Copy fields out of a text into the caller's JSON Schema."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta

from henchmen.actors.questions import DATA_RULE, Frame, Writing
from henchmen.actors.tokens import estimate_tokens
from henchmen.tools.tool import Arguments, Hint, Result, Tool, with_hint

if TYPE_CHECKING:
    from henchmen.tools.call import Call

_SYSTEM = (
    "Fill in the fields from the text in <data> tags. Copy each value exactly as the text writes it. Use null for a"
    f" field that the text does not give. Reply with one line of JSON. {DATA_RULE}"
)
_EXAMPLE = (
    "- clinic (string): name of the clinic\n- day (string)\n- doctor (string)\n- fee (number): amount due",
    "Riverbend Dental\nReminder: check-up on 14/02/25 at 9:30\nDeposit paid 10.00\nBalance due 45.50",
    '{"clinic":"Riverbend Dental","day":"14/02/25","doctor":null,"fee":45.50}',
)


class ExtractArguments(Arguments, frozen=True):
    text: Annotated[str, Meta(description="The text to read")]
    schema: Annotated[dict[str, Any], Meta(description="JSON Schema, of type object, of the fields to fill")]
    hint: Hint = ""


class Extraction(Result, kw_only=True):
    """`unverified` names the optional fields whose values were not found in the text."""

    data: dict[str, Any]
    unverified: list[str] = []  # noqa: RUF012 - msgspec gives each result its own list

    def to_json(self) -> dict[str, Any]:
        extras = {"_unverified": self.unverified, "_minion": self.meta}
        return self.data | {key: value for key, value in extras.items() if value}


async def run(call: Call, given: ExtractArguments) -> Extraction:
    from henchmen.checks import schemas, shapes
    from henchmen.checks.source import Source
    from henchmen.checks.values import check_values

    schema = schemas.compile_schema(given.schema)
    source = Source(given.text)

    def check(answer: object) -> Extraction:
        data, unverified = check_values(answer, schema, source)
        return Extraction(data=data, unverified=unverified)

    fields = "\n".join(shapes.described(schema.tree))
    shape = msgspec.json.encode(shapes.loosened(schema.tree))
    # Values are copied, so the text bounds them; a list repeats its keys for each entry.
    cap = 32 + estimate_tokens(fields) + estimate_tokens(given.text) * (4 if b'"array"' in shape else 1)
    example_fields, example_text, example_answer = _EXAMPLE
    frame = Frame(_SYSTEM, _turn(fields, given.hint), ((example_text.join(_turn(example_fields)), example_answer),))
    return await call.route.write(Writing(frame=frame, texts=(given.text,), schema=shape, max_tokens=cap, check=check))


def _turn(fields: str, hint: str = "") -> tuple[str, str]:
    return with_hint(f"Fields:\n{fields}", hint) + "\n<data>", "</data>"


TOOL = Tool(
    name="extract",
    description=(
        "Fill a JSON Schema from a text. Strings and numbers must occur in the text: a required one that does not is"
        " an error, and an optional one is listed in _unverified. Use an enum for a value to infer."
    ),
    arguments=ExtractArguments,
    result=Extraction,
    run=run,
    show=lambda result: json.dumps(result.to_json(), indent=2, ensure_ascii=False),
    output_schema={"type": "object", "properties": {"_unverified": {"type": "array", "items": {"type": "string"}}}},
)
