"""classify_table on a labelled CSV file, beside the plain baseline on a sample of its rows."""

import csv
import io
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import trio
from msgspec.structs import replace

from henchmen.config.errors import BadInput
from henchmen.config.files import read_text
from henchmen.config.settings import Model, Settings
from henchmen.evals import plain
from henchmen.evals.datasets import MAX_DATA_BYTES, Item
from henchmen.runtime import open_runtime

EXAMPLES_PER_LABEL = 10

Row = dict[str, str]


async def tables(settings: Settings, path: str, voters: list[Model], sampled: int) -> dict[str, Any]:
    """The file has the columns text and label. Rows that serve as examples are neither timed nor scored."""
    rows = list(csv.DictReader(io.StringIO(await trio.to_thread.run_sync(read_text, path, MAX_DATA_BYTES))))
    if not rows or not rows[0].keys() >= {"text", "label"}:
        raise BadInput(f"{path} needs the columns text and label")
    labels, seen = sorted({row["label"] for row in rows}), Counter[str]()
    examples, rest = list[Row](), list[Row]()
    for row in rows:
        seen[row["label"]] += 1
        (examples if seen[row["label"]] <= EXAMPLES_PER_LABEL else rest).append(row)
    settings = replace(settings, machine=replace(settings.machine, cache_entries=0, roots=()))
    report = {"labels": len(labels), "examples": len(examples), "rows": len(rest)}
    arms = {"with_examples": examples, "without_examples": []}
    figures = {name: await _run(settings, rest, labels, taught) for name, taught in arms.items()}
    if voters:
        figures["plain"] = baseline = await _plain(rest[:: max(len(rest) // sampled, 1)][:sampled], labels, voters)
        for name in arms:
            figures[name]["times_faster"] = round(figures[name]["rows_per_s"] / baseline["rows_per_s"], 1)
    return report | figures


async def _run(settings: Settings, rows: list[Row], labels: list[str], examples: list[Row]) -> dict[str, Any]:
    """From opening the runtime to the last row written, so loading and learning count."""
    with tempfile.TemporaryDirectory() as folder:
        source, taught, out = (Path(folder, f"{name}.jsonl") for name in ("rows", "examples", "out"))
        for file, content in ((source, [{"text": row["text"]} for row in rows]), (taught, examples)):
            await trio.Path(file).write_text("\n".join(map(json.dumps, content)), encoding="utf-8")
        started = time.perf_counter()
        async with open_runtime(settings) as runtime:
            result = await runtime.classify_table(str(source), "text", labels, str(out), str(taught) * bool(examples))
        seconds = time.perf_counter() - started
        written = [json.loads(line) for line in (await trio.Path(out).read_bytes()).splitlines()]
    marks = [
        (row["label"] == each["label"], each["doubtful"] is False) for row, each in zip(rows, written, strict=True)
    ]
    sure = [right for right, is_sure in marks if is_sure]
    return {
        "accuracy": round(sum(right for right, _ in marks) / len(rows), 3),
        "not_doubtful": round(len(sure) / len(rows), 3),
        "accuracy_of_those": round(sum(sure) / len(sure), 3) if sure else None,
        "rows_per_s": round(len(rows) / seconds, 1),
        "answered_by": result.answered_by,
        "cascade": result.cascade,
    }


async def _plain(rows: list[Row], labels: list[str], voters: list[Model]) -> dict[str, Any]:
    await plain.answer(Item("classify", {"text": "Hello", "labels": labels}, ""), voters)
    started = time.perf_counter()
    answers = [
        await plain.answer(Item("classify", {"text": row["text"], "labels": labels}, ""), voters) for row in rows
    ]
    right = sum(answer.value == row["label"] for answer, row in zip(answers, rows, strict=True))
    rate = len(rows) / (time.perf_counter() - started)
    return {"rows": len(rows), "accuracy": round(right / len(rows), 3), "rows_per_s": round(rate, 3)}
