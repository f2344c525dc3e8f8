"""The arguments and the result that the coding agents share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from henchmen.tools.tool import Result, as_json

if TYPE_CHECKING:
    from henchmen.agents.coding.clone import Clone

Task = Annotated[str, Meta(max_length=20_000, description="What to do")]
Repo = Annotated[str, Meta(description="A git work tree. It is left untouched")]
BaseRef = Annotated[str, Meta(description="The commit to start from")]
TestCommand = Annotated[str | None, Meta(description="Run afterwards in a sandbox, without a shell")]


class Proposal(Result, kw_only=True):
    """`tests` is what Henchmen saw, and `summary` only the agent's word. Apply `patch_path`: `patch` may be masked."""

    status: str
    run_id: str | None = None
    message: str | None = None
    summary: str | None = None
    response: str | None = None
    patch: str | None = None
    patch_path: str | None = None
    diff_stat: str | None = None
    reverted: list[str] | None = None
    agent_commits: int | None = None
    clone_path: str | None = None
    base_commit: str | None = None
    stats: dict[str, int] | None = None
    duration_s: float | None = None
    tests: dict[str, Any] | None = None

    def alarm(self) -> Literal["incomplete"] | None:
        return None if self.status in ("ok", "completed") and (self.tests or {}).get("passed", True) else "incomplete"


async def filed(proposal: Proposal, clone: Clone, stat: str, started: float) -> Proposal:
    """Fill in what the clone tells, and leave a copy in its folder."""
    import trio

    proposal.run_id, proposal.clone_path, proposal.base_commit = clone.id, str(clone.work), clone.base
    proposal.duration_s = round(trio.current_time() - started, 1)
    if stat:
        proposal.patch_path, proposal.diff_stat = str(clone.folder / "changes.patch"), stat
    await trio.Path(clone.folder / "result.json").write_text(as_json(proposal), encoding="utf-8")
    return proposal


def show(proposal: Proposal) -> str:
    lines = [proposal.patch, proposal.diff_stat or "Nothing was changed.", proposal.summary]
    lines.append(": ".join(filter(None, (proposal.status, proposal.message))))
    if proposal.reverted:
        lines.append(f"Not allowed, and put back: {', '.join(proposal.reverted)}")
    if tests := proposal.tests:
        lines.append("The tests pass." if tests["passed"] else f"The tests do not pass:\n{tests['output_tail']}")
    return "\n".join(filter(None, (*lines, proposal.patch_path and f"To apply it: git apply {proposal.patch_path}")))
