"""What a model is told of a caller's schema, and the looser schema that it is held to while it writes.

Servers differ in which keywords they enforce, and a bound or pattern that is enforced forces a model to make a
value up. So only the shape is sent, with null allowed for every field, and the full schema is applied afterwards.
"""

import json

from henchmen.checks.schemas import Json, alternatives

_FORMATS = {"date": "as YYYY-MM-DD", "date-time": "as YYYY-MM-DDThh:mm:ssZ"}
_SCALARS = ("string", "number", "integer", "boolean")


def loosened(node: Json, *, nullable: bool = False) -> Json:
    forms = [form for each in alternatives(node) for form in _loosened_form(each)]
    # An empty list already says "none".
    if nullable and not any(form.get("type") == "array" for form in forms):
        forms.append({"type": "null"})
    forms = list({json.dumps(form): form for form in forms}.values())
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _loosened_form(form: dict[str, Json]) -> list[Json]:
    kind = form.get("type")
    if "const" in form or form.get("enum"):
        return [{"enum": [form["const"]] if "const" in form else form["enum"]}]
    if kind == "object" and form.get("properties"):
        fields = {name: loosened(each, nullable=True) for name, each in form["properties"].items() if each is not False}
        return [{"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}]
    if kind == "object":
        return [{"type": "object", "additionalProperties": True}]
    if kind == "array":
        members = [*form.get("prefixItems", ()), *([form["items"]] if form.get("items") else ())]
        return [{"type": "array", "items": loosened({"anyOf": members} if members else {})}]
    if kind == "string" and form.get("format") in _FORMATS:
        return [{"type": "string", "format": form["format"]}]
    return [{"type": each} for each in ([kind] if kind else _SCALARS)]


def described(node: Json, indent: str = "") -> list[str]:
    """One line for each field, since no server shows the schema to the model."""
    lines = []
    for form in alternatives(node):
        if form.get("type") == "array":
            lines += described(form.get("items", {}), indent)
        for name, field in form.get("properties", {}).items():
            if field is not False:
                meaning = next((each["description"] for each in alternatives(field) if each.get("description")), "")
                lines.append(f"{indent}- {name} ({_kind(field)}){': ' if meaning else ''}{meaning}")
                lines += described(field, f"{indent}  ")
    return lines


def _kind(node: Json) -> str:
    kinds = []
    for form in alternatives(node):
        if "const" in form or "enum" in form:
            kinds += [json.dumps(each, ensure_ascii=False) for each in form.get("enum", [form.get("const")])]
        elif form.get("type") == "array":
            kinds.append(f"list, each {_kind(form.get('items', {}))}")
        elif form.get("type") != "null":
            pattern = f"matching {form['pattern']}" if "pattern" in form else ""
            details = (form.get("type", "any value"), _FORMATS.get(form.get("format", ""), ""), pattern)
            kinds.append(" ".join(filter(None, details)))
    return " or ".join(dict.fromkeys(kinds)) or "null"
