"""Say who should do a task. In doubt, the strongest model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from henchmen.config.errors import BadConfig, BadInput, MinionError, Privacy, SchemaError
from henchmen.tools import classify
from henchmen.tools.tool import Arguments, Result, Sensitive, Tool

if TYPE_CHECKING:
    from henchmen.tools.call import Call
    from henchmen.tools.errand import Errand

MIN_CONFIDENCE = 0.5
# Each route, as a model is shown it: its own name would mean nothing to a small one.
_KINDS = {
    "minion_tool": ("reading", "label, summarize, check or pull fields from a given text"),
    "script": ("mechanical", "exact steps that a script can do: count, sort, rename, convert"),
    "haiku": ("short writing", "write or reword a few lines, or make a tiny edit"),
    "sonnet": ("programming", "write, test or debug ordinary code, or analyse in several steps"),
    "top_model": ("deep thinking", "hard design, proofs, research or subtle problems"),
    "ask_human": ("approval", "a person must decide, permit, pay or give a password"),
}


class RouteTaskArguments(Arguments, frozen=True):
    task: Annotated[str, Meta(max_length=4000, description="The task to hand out")]
    sensitive: Sensitive = True


class Routing(Result, kw_only=True):
    """`model_route` is what the model chose, and `reason` why `route` is top_model instead."""

    route: str
    confidence: float | None
    model_route: str | None
    escalated: bool
    reason: str | None
    model: str | None


async def run(errand: Errand, given: RouteTaskArguments) -> Routing:
    routes = {word: route for route, (word, _) in _KINDS.items()}
    hint = "The text is a task. Say what kind of work it needs."
    question = classify.ClassifyArguments(given.task, list(routes), hint, dict(_KINDS.values()))

    async def choose(call: Call) -> Routing:
        found, trace = await classify.run(call, question), call.route.trace
        alone = trace.shortcut.model if trace.shortcut and not trace.shortcut.escalated else None
        model = alone or trace.judge or ", ".join(trace.fast)
        if found.confidence is None:
            return _routing("no_confidence", routes[found.label], None, model)
        reason = "low_confidence" if found.confidence < MIN_CONFIDENCE else None
        return _routing(reason, routes[found.label], found.confidence, model)

    try:
        return await errand.call(choose, len(given.task))
    except (BadInput, BadConfig, Privacy):
        raise
    except MinionError as error:
        return _routing("invalid_route" if isinstance(error, SchemaError) else error.code, None, None, None)


def _routing(reason: str | None, chosen: str | None, confidence: float | None, model: str | None) -> Routing:
    route = chosen if chosen and not reason else "top_model"
    return Routing(
        route=route, confidence=confidence, model_route=chosen, escalated=bool(reason), reason=reason, model=model
    )


TOOL = Tool(
    name="route_task",
    description="Say who should do a task: minion_tool, script, haiku, sonnet, ask_human or, in doubt, top_model.",
    arguments=RouteTaskArguments,
    result=Routing,
    run=run,
    route="route_task",
    show=lambda result: result.route + (f" ({result.reason})" if result.reason else ""),
    text_field="task",
)
