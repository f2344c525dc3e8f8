"""Labelled JSON Lines files as tool calls with known answers."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from henchmen.config.errors import BadInput
from henchmen.config.files import read_text

Half = Literal["tune", "report"]
MAX_DATA_BYTES = 200_000_000


@dataclass(frozen=True)
class Item:
    tool: str
    arguments: dict[str, Any]
    expected: Any


def numbered_rows(path: str, *keys: str) -> list[tuple[int, dict[str, Any]]]:
    """Each row must have `keys`."""
    rows = []
    for number, line in enumerate(read_text(path, MAX_DATA_BYTES).split("\n"), 1):
        try:
            if line.strip():
                rows.append((number, dict(json.loads(line))))
        except (ValueError, TypeError):
            raise BadInput(f"{path} line {number} is not a JSON object") from None
        if rows and not rows[-1][1].keys() >= set(keys):
            raise BadInput(f"{path} line {number} needs the keys {', '.join(keys)}")
    return rows


def load(path: str, half: Half, *, max_words: int) -> list[Item]:
    """Every other distinct item, so that what is reported was never tuned on. The keys of a row tell its tool."""
    rows = numbered_rows(path)
    labels = sorted({str(row["label"]) for _, row in rows if "label" in row})
    items: dict[str, Item] = {}
    for number, row in rows:
        item = _item(row, labels, max_words)
        if item is None:
            raise BadInput(
                f"{path} line {number} needs the keys text and label; claim, source and verdict; text and fields;"
                " or source and summary"
            )
        key = json.dumps(item.arguments)
        if key not in items or not items[key].expected:
            items[key] = item
    if len({item.tool for item in items.values()}) != 1 or len(items) < 4:
        raise BadInput(f"{path} needs four or more distinct items, all for one tool")
    return list(items.values())[half == "report" :: 2]


def _item(row: dict[str, Any], labels: list[str], max_words: int) -> Item | None:
    match row:
        case {"claim": str(claim), "source": str(source), "verdict": str(verdict)}:
            return Item("grounded", {"claim": claim, "source": source}, verdict)
        case {"text": str(text), "fields": dict(fields)}:
            shapes = {
                name: {"type": "string" if isinstance(value, str) else "number"} for name, value in fields.items()
            }
            schema = row.get("schema", {"type": "object", "properties": shapes, "required": list(fields)})
            return Item("extract", {"text": text, "schema": schema}, fields)
        case {"source": str(source), "summary": str(summary)}:
            # A summary that is marked as unfaithful is no reference.
            reference = summary if row.get("faithful", True) else ""
            return Item("summarize", {"text": source, "max_words": max_words}, reference)
        case {"text": str(text), "label": label}:
            return Item("classify", {"text": text, "labels": row.get("labels", labels)}, str(label))
    return None


def skewed(items: list[Item], count: int, share: float) -> list[Item]:
    """`count` items, of which `share` have the commonest label, and the others are spread among them."""
    commonest = Counter(str(item.expected) for item in items).most_common(1)[0][0]
    many = [item for item in items if item.expected == commonest][: round(count * share)]
    few = [item for item in items if item.expected != commonest][: count - len(many)]
    if len(many) < round(count * share) or len(many) + len(few) < count:
        raise BadInput(f"this half of the set has too few items for {count} with a share of {share}")
    for at, item in enumerate(few):
        many.insert(at * count // len(few), item)
    return many
