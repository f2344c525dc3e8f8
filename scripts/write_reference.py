"""Print docs/reference.md from the tool table: python scripts/write_reference.py > docs/reference.md"""

import json
from typing import Any

from henchmen.tools import TOOLS

_BOUNDS = {
    "minimum": "from {}",
    "maximum": "to {}",
    "maxItems": "of up to {}",
    "maxLength": "of up to {} characters",
}


def _kind(shape: dict[str, Any]) -> str:
    shape = shape.get("anyOf", [shape])[0]
    if "enum" in shape:
        return " or ".join(f"`{each}`" for each in shape["enum"])
    return " ".join([shape["type"], *(words.format(shape[key]) for key, words in _BOUNDS.items() if key in shape)])


def main() -> None:
    print("# Tool reference\n\nGenerated from the tools' definitions. [Tools](tools.md) explains their checks.")
    for tool in TOOLS.values():
        takes, gives = tool.schemas()
        print(f"\n## {tool.name}\n\n{tool.description}")
        if takes["properties"]:
            print("\n| Argument | Type | Default | Meaning |\n|---|---|---|---|")
        for name, shape in takes["properties"].items():
            default = "required" if name in takes["required"] else f"`{json.dumps(shape['default'])}`"
            print(f"| `{name}` | {_kind(shape)} | {default} | {shape['description']} |")
        always = [f"`{name}`" for name in gives.get("required", ())] or ["your schema's fields"]
        sometimes = [f"`{name}`" for name in gives.get("properties", ()) if name not in gives.get("required", ())]
        if sometimes:
            print(f"\nResult: {', '.join(always)}; where they apply, {', '.join(sometimes)}.")


if __name__ == "__main__":
    main()
