"""Each roster model alone on the invented cases, and the classify route as a whole."""

import math
from collections import Counter
from typing import Any

import trio
from msgspec.structs import replace

from henchmen.config.errors import BadConfig, BadInput, RateLimited, SchemaError
from henchmen.config.settings import Route, Settings
from henchmen.config.typed import nearest
from henchmen.evals.cases import Case, Marked, in_order, mark, percentile
from henchmen.runtime import open_runtime

MAX_WAITS = 5
WAIT_S = 20.0


def alone(settings: Settings, name: str) -> Settings:
    """A roster in which one model serves all that it can."""
    if name not in settings.models:
        raise BadInput(f"unknown model '{name}'; {nearest(name, settings.models)}")
    model = replace(settings.models[name], knowledge=True)  # these cases are how it earns that
    if model.kind == "reasoning":
        # Only a fast model may lead a route, so it stands as one that thinks first.
        model = replace(model, kind="fast", think=True, constrain="none", timeout=model.deadline)
    routes = {tool: Route(fast=name) for tool in ("classify", "grounded", "route_task") if model.serves(tool)}
    return Settings(machine=replace(settings.machine, log=None), models={name: model}, routes=routes)


async def models(
    settings: Settings,
    cases: dict[str, list[Case]],
    names: list[str],
    *,
    max_calls: dict[str, int],
    quorum: bool,
    sensitive: bool,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures, and every reply."""
    if not settings.models:
        raise BadConfig("name the models to measure, with --config or the MINION_* variables")
    runs = {}
    for name in names:
        roster = alone(settings, name)
        runs[name] = roster, {tool: found for tool, found in cases.items() if roster.models[name].serves(tool)}
    if quorum:
        whole = replace(settings, machine=replace(settings.machine, log=None))
        runs["(route)"] = whole, {"classify": cases.get("classify", [])}
    figures: dict[str, Any] = {}
    replies: dict[str, Any] = {}
    for name, (roster, served) in runs.items():
        marks, waits = await run_cases(roster, served, sensitive=sensitive, most=max_calls.get(name, math.inf))
        figures[name] = {tool: _summary(found, waits[tool]) for tool, found in marks.items()}
        replies[name] = {
            tool: [
                {"case": case, "right": each.right, "reply": each.reply, "error": each.error and each.error.to_json()}
                for case, each in zip(served[tool], found, strict=False)
            ]
            for tool, found in marks.items()
        }
    return figures, replies


async def run_cases(
    roster: Settings, cases: dict[str, list[Case]], *, sensitive: bool, most: float = math.inf
) -> tuple[dict[str, list[Marked]], Counter[str]]:
    """The marks, and how often a rate limit was waited out."""
    marks: dict[str, list[Marked]] = {}
    waits: Counter[str] = Counter()
    async with open_runtime(roster) as runtime:
        for count, (tool, case) in enumerate(in_order(cases)):
            if count >= most:
                break
            for tries_left in reversed(range(MAX_WAITS + 1)):
                marked = await mark(runtime, tool, case, sensitive=sensitive)
                if not (isinstance(marked.error, RateLimited) and tries_left):
                    break
                waits[tool] += 1
                await trio.sleep(min(marked.error.retry_after or WAIT_S, 60))
            marks.setdefault(tool, []).append(marked)
    return marks, waits


def _summary(marks: list[Marked], waits: int) -> dict[str, Any]:
    scored = [each for each in marks if not isinstance(each.error, RateLimited)]
    failed = [each.error for each in scored if each.error and not each.right]
    return {
        "correct": sum(each.right for each in scored),
        "scored": len(scored),
        "schema_failures": sum(isinstance(error, SchemaError) for error in failed),
        "other_errors": dict(Counter(error.code for error in failed if not isinstance(error, SchemaError))),
        "rate_limits": waits,
        "p50_s": percentile(scored, 50),
    }
