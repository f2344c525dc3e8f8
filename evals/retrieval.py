"""lookup on a folder of articles, beside MiniLM's nearest sentences and a model that reads everything."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import trio
from msgspec.structs import replace

from henchmen.checks.passages import parts, sentences
from henchmen.checks.source import Source
from henchmen.config.roster import route_for
from henchmen.config.settings import Settings
from henchmen.evals import plain
from henchmen.evals.datasets import Half
from henchmen.evals.instant_server import instant_model
from henchmen.runtime import open_runtime
from henchmen.supervisors.engine.encoder import Encoder
from henchmen.supervisors.engine.store import place_of
from henchmen.tools.lookup import Lookup, Quote

CHUNK_CHARS = 2000
TIMED_CHUNKS = 10

Article = dict[str, Any]
Asked = tuple[Path, str, str]  # the file with the answer, the question, and the answer


async def retrieval(
    settings: Settings, articles: list[Article], half: Half, items: int, baseline: bool
) -> dict[str, Any]:
    """All articles are searched. The questions are those of every other one."""
    settings = replace(settings, machine=replace(settings.machine, cache_entries=0, roots=()))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"article_{number}.txt") for number in range(len(articles))]
        for file, article in zip(files, articles, strict=True):
            await trio.Path(file).write_text(article["text"], encoding="utf-8")
        asked = [
            (file, each["question"], each["answer"])
            for file, article in list(zip(files, articles, strict=True))[half == "report" :: 2]
            for each in article["questions"]
        ]
        async with instant_model() as model:
            alone = Settings(machine=settings.machine, models={"instant": model})
            report: dict[str, Any] = {"retrieval": await _score(alone, folder, asked, answers=False)}
        report["retrieval"]["nearest_three_sentences"] = await trio.to_thread.run_sync(
            _nearest, settings, articles, asked
        )
        if items:
            sample = asked[:: max(len(asked) // items, 1)][:items]
            report["end_to_end"] = await _score(settings, folder, sample, answers=True)
            if baseline:
                seconds = await _read_everything(settings, articles, sample[0][1])
                report["reading_everything_s"] = round(seconds)
                report["times_faster"] = round(seconds / report["end_to_end"]["s_per_question"], 1)
    return report


async def _score(settings: Settings, folder: str, asked: list[Asked], *, answers: bool) -> dict[str, Any]:
    """Each question is asked with its article there, and then with that article hidden."""
    async with open_runtime(settings) as runtime:
        started = time.perf_counter()
        await runtime.lookup(asked[-1][1] + "?", folder)
        warm = time.perf_counter()
        present = [await runtime.lookup(question, folder) for _, question, _ in asked]
        seconds = time.perf_counter() - warm
        absent = []
        for file, question, _ in asked:
            hidden = await trio.Path(file).rename(file.with_name(".hidden"))
            absent.append(await runtime.lookup(question, folder))
            await hidden.rename(file)

    def share(marks: list[bool]) -> float:
        return round(sum(marks) / len(marks), 3)

    pairs: list[tuple[Lookup, str]] = [(result, gold) for result, (_, _, gold) in zip(present, asked, strict=True)]
    figures = {
        "questions": len(asked),
        "answer_in_quotes": share([any(gold in quote.text for quote in result.quotes) for result, gold in pairs]),
        "misplaced_quotes": sum(not _is_at_its_place(quote) for result in present for quote in result.quotes),
        "removed_with_no_quotes": share([not result.quotes for result in absent]),
        "first_call_s": round(warm - started, 1),
        "s_per_question": round(seconds / len(asked), 2),
    }
    if answers:
        right = [_overlaps(result.answer, gold) for result, gold in pairs if result.answer]
        figures |= {"answered": len(right), "answered_right": sum(right)}
        figures["removed_not_found"] = share([not result.found for result in absent])
    return figures


def _overlaps(answer: str, gold: str) -> bool:
    return Source(answer).has_words(gold) or Source(gold).has_words(answer)


def _is_at_its_place(quote: Quote) -> bool:
    path, _, number = quote.where.rpartition(":")
    lines = Path(path).read_text(encoding="utf-8").split("\n")[int(number) - 1 :]
    return 0 <= "\n".join(lines).find(quote.text) < len(lines[0])


def _nearest(settings: Settings, articles: list[Article], asked: list[Asked]) -> float:
    encoder = Encoder(place_of(settings.machine.encoder, Path(settings.machine.cache_dir).expanduser(), encoder=True))
    found = [sentence for article in articles for sentence in sentences(article["text"])]
    scores = encoder.embed([question for _, question, _ in asked]) @ encoder.embed(found).T
    best = np.argsort(-scores)[:, :3]
    hits = [any(gold in found[at] for at in row) for row, (_, _, gold) in zip(best, asked, strict=True)]
    return round(sum(hits) / len(hits), 3)


async def _read_everything(settings: Settings, articles: list[Article], question: str) -> float:
    """Seconds, extrapolated from a few chunks."""
    model = settings.models[route_for(settings, "lookup").voters[0]]
    chunks = [chunk for article in articles for chunk in parts(article["text"], CHUNK_CHARS)]
    timed = chunks[:: max(len(chunks) // TIMED_CHUNKS, 1)][:TIMED_CHUNKS]
    task = f"Answer in a few words from the text, or with null if it does not say: {question}"
    schema = {"type": "object", "properties": {"answer": {"type": ["string", "null"]}}, "required": ["answer"]}
    await plain.ask(model, task, "<data>-</data>", schema)
    started = time.perf_counter()
    for chunk in timed:
        await plain.ask(model, task, f"<data>{chunk}</data>", schema)
    return (time.perf_counter() - started) * sum(map(len, chunks)) / sum(map(len, timed))
