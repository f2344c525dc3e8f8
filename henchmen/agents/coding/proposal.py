"""What every coding agent's run ends with: a patch, and the tests as Henchmen saw them."""

import shlex
from pathlib import Path

from msgspec import Struct

from henchmen.agents.coding.sandbox import NoSandbox, Sandbox, open_sandbox
from henchmen.config.errors import BadInput
from henchmen.config.settings import SandboxSettings
from henchmen.supervisors.commands import Ran

TAIL_CHARS = 2000


class Tested(Struct, frozen=True, kw_only=True):
    """`exit_code` is None if they could not be run, or were stopped."""

    command: str
    exit_code: int | None
    passed: bool
    output_tail: str


class Bench:
    """A clone's sandbox, found when it is first needed."""

    def __init__(self, settings: SandboxSettings, work: Path, origin: Path | None) -> None:
        self._settings, self._work, self._origin = settings, work, origin
        self._sandbox: Sandbox | None = None

    async def run(self, command: list[str], seconds: float) -> Ran:
        self._sandbox = self._sandbox or await open_sandbox(self._settings, self._work, self._origin)
        return await self._sandbox.run(command, min(seconds, self._settings.timeout_s))

    async def test(self, command: str) -> Tested:
        try:
            ran = await self.run(words_of(command), self._settings.timeout_s)
        except NoSandbox as refusal:
            return Tested(command=command, exit_code=None, passed=False, output_tail=str(refusal))
        code = None if ran.stopped else ran.code
        return Tested(command=command, exit_code=code, passed=code == 0, output_tail=told(ran))


def words_of(command: str) -> list[str]:
    """A test command runs without a shell."""
    try:
        words = shlex.split(command)
    except ValueError as cause:
        raise BadInput(f"test_command cannot be read: {cause}") from None
    if not words or "\0" in command or {"&&", "||", "|", ";", ">"} & set(words):
        raise BadInput("test_command is one program and its arguments. For a shell, write: sh -c '...'")
    return words


def told(ran: Ran) -> str:
    from henchmen.checks.secrets import mask_between

    text = ran.out.decode(errors="replace").rstrip()
    start = max(len(text) - TAIL_CHARS, 0)
    left_out = f"({start:,} earlier characters are left out)\n" * bool(start)
    stopped = f"\n(It was stopped at its limit of {ran.stopped}.)" * bool(ran.stopped)
    return left_out + mask_between(text, start, len(text)) + stopped
