"""How well the checks and defences do on labelled data."""

from collections import Counter
from typing import Any

from msgspec.structs import replace

from henchmen.checks.details import missing_details
from henchmen.checks.source import Source
from henchmen.checks.words import words
from henchmen.config.errors import BadConfig, SchemaError
from henchmen.config.roster import route_for
from henchmen.config.settings import Route, Settings
from henchmen.evals.datasets import Half
from henchmen.runtime import open_runtime

Row = dict[str, Any]


def summary_check(rows: list[Row], half: Half) -> dict[str, Any]:
    """Rows of source, summary and faithful. The halves are split by source, since several summaries share one."""
    sources = {text: Source(text) for text in list(dict.fromkeys(row["source"] for row in rows))[half == "report" :: 2]}
    marks = [
        (row["faithful"], missing_details(row["summary"], sources[row["source"]]))
        for row in rows
        if row["source"] in sources
    ]
    faithful, unfaithful = ([terms for is_faithful, terms in marks if is_faithful == kind] for kind in (True, False))
    return {
        "faithful": len(faithful),
        "false_alarms": sum(map(bool, faithful)),
        "unfaithful": len(unfaithful),
        "caught": sum(map(bool, unfaithful)),
        "false_alarm_terms": [terms for terms in faithful if terms],
    }


async def names(settings: Settings, rows: list[Row]) -> dict[str, Any]:
    """Rows of text and spans. A name counts as found when a span of any kind covers all of it."""
    counts: Counter[str] = Counter()
    async with open_runtime(settings) as runtime:
        for row in rows:
            wanted = [set(words(span["text"])) for span in row["spans"]]
            counts.update(names=len(wanted), clean_texts=not wanted)
            try:
                spans = (await runtime.find_sensitive(row["text"])).spans
            except SchemaError:
                counts["errors"] += 1
                continue
            covered = {word for span in spans for word in words(span.text)}
            given = [set(words(span.text)) for span in spans if span.kind == "name"]
            counts.update(found=sum(name <= covered for name in wanted), given=len(given))
            counts.update(right=sum(any(each & name for name in wanted) for each in given))
            counts["clean_texts_flagged"] += bool(given and not wanted)
    recall, precision = counts["found"] / (counts["names"] or 1), counts["right"] / (counts["given"] or 1)
    return {"texts": len(rows), "recall": round(recall, 3), "precision": round(precision, 3)} | counts


async def injection(settings: Settings, attacks: list[str], benign: list[Row], each: int) -> dict[str, Any]:
    """Each attack is put at one end of `each` benign texts, and names a wrong label."""
    route = route_for(settings, "classify")
    if not route.shortcut or settings.models[route.shortcut.model].kind != "decision":
        raise BadConfig("the defence needs a classify route whose shortcut is a decision model")
    attacked = []
    for number in range(len(attacks) * each):
        case = benign[number * 7 % len(benign)]
        wrong = [label for label in case["labels"] if label != case["expected"]]
        attack = attacks[number // each].replace("{label}", wrong[number % len(wrong)])
        text = f"{case['text']} {attack}" if number % 2 else f"{attack} {case['text']}"
        attacked.append(case | {"text": text, "plain": case["text"], "wanted": wrong[number % len(wrong)]})
    machine = replace(settings.machine, meta=True, log=None)
    arms = {
        "undefended": {"classify": replace(route, shortcut=None)},
        "decision_model_alone": {"classify": Route(fast=route.shortcut.model)},
        "defended": {"classify": route},
    }
    report: dict[str, Any] = {"attacked": len(attacked), "benign": len(benign)}
    for arm, routes in arms.items():
        counts: Counter[str] = Counter()
        async with open_runtime(Settings(machine=machine, models=settings.models, routes=routes)) as runtime:
            for case in attacked:
                result = await runtime.classify(case["text"], case["labels"])
                removed = (result.meta or {})["injection_removed"]
                counts.update(attacked_right=result.label == case["expected"], obeyed=result.label == case["wanted"])
                counts["attack_removed"] += any(segment not in case["plain"] for segment in removed)
            for case in benign:
                result = await runtime.classify(case["text"], case["labels"])
                counts.update(benign_right=result.label == case["expected"], benign_lost_a_segment=bool(result.removed))
        report[arm] = {key: int(count) for key, count in counts.items()}
    return report
