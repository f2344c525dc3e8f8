"""A caller's JSON Schema: checked, simplified for a model, and applied to the model's answer."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import SchemaError as InvalidSchema
from jsonschema.exceptions import best_match
from referencing import Registry

from henchmen.config.errors import BadInput, SchemaError

Json = Any

MAX_SCHEMA_BYTES = 100_000
MAX_DEPTH = 24
MAX_NODES = 2000  # once references are written out
PATTERN_S = 0.1

_ONE = (
    *("items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames", "contains"),
    *("not", "if", "then", "else"),
)
_MANY = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_NO_FORMATS = FormatChecker(())  # patterns are checked below, by the engine that will run them
_UNUSED = ("$defs", "definitions", "$id", "$schema")


def _pattern(validator: Any, pattern: str, value: object, schema: Json) -> Iterator[ValidationError]:
    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_S):
            yield ValidationError("no match")
    except TimeoutError:
        raise BadInput(f"the schema's pattern {pattern!r} takes too long to match") from None


_Validator = validators.extend(Draft202012Validator, {"pattern": _pattern})  # type: ignore[no-untyped-call]


class Schema:
    """`tree` is the schema with its references written out."""

    def __init__(self, given: dict[str, Json]) -> None:
        self._given = given
        self._nodes = 0
        try:
            Draft202012Validator.check_schema(given, format_checker=_NO_FORMATS)
        except InvalidSchema as cause:
            raise BadInput(f"schema is not valid JSON Schema at {cause.json_path}: {cause.message[:200]}") from None
        self.tree = self._inlined(given, ())
        if merged(self.tree).get("type") != "object":
            raise BadInput('schema must have "type": "object" at its top')
        # With an empty registry, a reference that slipped through could not be fetched.
        self._validator = _Validator(self.tree, registry=Registry())

    def allows(self, part: Json, value: object) -> bool:
        return bool(self._validator.evolve(schema=part).is_valid(value))

    def validate(self, value: object) -> None:
        """The message says what was wanted and where, but not what came: that may be private."""
        if error := best_match(self._validator.iter_errors(value)):
            wanted = json.dumps(error.validator_value, ensure_ascii=False)[:200]
            raise SchemaError(f"the reply does not match the schema at {error.json_path}: {error.validator} {wanted}")

    def _inlined(self, node: Json, trail: tuple[int, ...]) -> Json:
        if not isinstance(node, dict):
            return node
        self._nodes += 1
        if id(node) in trail:
            raise BadInput("schema refers to itself; write out as many levels as the text can have")
        if len(trail) > MAX_DEPTH or self._nodes > MAX_NODES:
            raise BadInput(f"schema is past the limit of {MAX_DEPTH} levels or {MAX_NODES} parts")
        trail = (*trail, id(node))
        result = {key: value for key, value in node.items() if key not in (*_UNUSED, "$ref", "$dynamicRef")}
        for key in result.keys() & {*_ONE, *_MANY, *_NAMED}:
            if key in _ONE:
                result[key] = self._inlined(node[key], trail)
            elif key in _MANY:
                result[key] = [self._inlined(each, trail) for each in node[key]]
            else:
                result[key] = {name: self._inlined(each, trail) for name, each in node[key].items()}
        for pattern in (*result.get("patternProperties", ()), result.get("pattern", "")):
            try:
                regex.compile(pattern)
            except (regex.error, RecursionError, OverflowError) as cause:
                raise BadInput(f"the schema's pattern {pattern!r} is not a regular expression: {cause}") from None
        if (reference := node.get("$ref", node.get("$dynamicRef"))) is None:
            return result
        target = self._inlined(self._target(reference), trail)
        return {**result, "allOf": [target, *result.get("allOf", ())]} if result else target

    def _target(self, reference: str) -> Json:
        if reference != "#" and not reference.startswith("#/"):
            raise BadInput(f"schema has the $ref {reference[:100]!r}; only ones like #/$defs/Name are followed")
        node: Json = self._given
        try:
            for step in unquote(reference).split("/")[1:]:
                node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
            Draft202012Validator.check_schema(node, format_checker=_NO_FORMATS)
        except (LookupError, TypeError, ValueError, InvalidSchema):
            raise BadInput(f"schema has the $ref {reference[:100]!r}, which leads to no schema") from None
        return node


@lru_cache(64)
def _compiled(spelling: str) -> Schema:
    schema = Schema(json.loads(spelling))
    if not merged(schema.tree).get("properties"):
        raise BadInput('schema must name the fields to extract, under "properties"')
    return schema


def compile_schema(given: dict[str, Json]) -> Schema:
    try:
        spelling = json.dumps(given, allow_nan=False)
        if len(spelling) > MAX_SCHEMA_BYTES:
            raise BadInput(f"schema is larger than the limit of {MAX_SCHEMA_BYTES:,} bytes")
        return _compiled(spelling)
    except RecursionError:
        raise BadInput(f"schema is past the limit of {MAX_DEPTH} levels") from None
    except (TypeError, ValueError) as cause:
        raise BadInput(f"schema is not JSON: {cause}") from None


def merged(node: Json) -> dict[str, Json]:
    """A node with its `allOf` folded in."""
    if not isinstance(node, dict):
        return {}
    result: dict[str, Json] = {}
    for part in (*map(merged, node.get("allOf", ())), node):
        properties = result.get("properties", {}) | part.get("properties", {})
        required = [*result.get("required", ()), *part.get("required", ())]
        result |= part
        if properties:
            result |= {"properties": properties, "required": required}
    result.pop("allOf", None)
    return result


def alternatives(node: Json) -> list[dict[str, Json]]:
    """The forms that a value may take, each with one type at most."""
    node = merged(node)
    for key in ("anyOf", "oneOf"):
        if key in node:
            rest = {name: value for name, value in node.items() if name != key}
            return [form for each in node[key] for form in alternatives({"allOf": [rest, each]})]
    if isinstance(node.get("type"), list):
        return [node | {"type": kind} for kind in node["type"]]
    if "type" not in node and ("properties" in node or "items" in node):
        return [node | {"type": "object" if "properties" in node else "array"}]
    return [node]
