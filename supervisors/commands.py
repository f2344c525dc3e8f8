"""Run a program to its end, within limits on time and output, and leave nothing of it behind."""

import os
import signal
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import trio
from msgspec import Struct

DRAIN_S = 1.0  # for output that is still in a pipe when its program ends


class Ran(Struct, frozen=True):
    """`stopped` names the limit at which it was killed."""

    code: int
    out: bytes
    err: bytes
    stopped: str | None


async def run_command(
    command: Sequence[str],
    *,
    seconds: float,
    limit: int,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    merged: bool = False,
    watch: Callable[[int], Awaitable[str]] | None = None,
) -> Ran:
    """`watch` gets the process's id, and returns only to have it killed. Raises OSError if it cannot start."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    pipes["stderr"] = subprocess.STDOUT if merged else subprocess.PIPE
    process = await trio.lowlevel.open_process(list(command), cwd=cwd, env=env, start_new_session=True, **pipes)
    out, err, stops = bytearray(), bytearray(), list[str]()

    def stop(limit: str) -> None:
        stops.append(limit)
        nursery.cancel_scope.cancel()

    async def feed() -> None:
        assert process.stdin
        with suppress(trio.BrokenResourceError):
            await process.stdin.send_all(stdin)
        await process.stdin.aclose()

    async def drain(stream: trio.abc.ReceiveStream, into: bytearray) -> None:
        while more := await stream.receive_some():
            into += more
            if len(into) > limit:
                stop("output")

    async def guard() -> None:
        with trio.move_on_after(seconds):
            if watch:
                stop(await watch(process.pid))
            await trio.sleep_forever()
        stop("time")

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(guard)
            async with trio.open_nursery() as streams:
                streams.start_soon(feed)
                for stream, into in ((process.stdout, out), (process.stderr, err)):
                    if stream:
                        streams.start_soon(drain, stream, into)
                await process.wait()
                streams.cancel_scope.relative_deadline = DRAIN_S
            nursery.cancel_scope.cancel()
    finally:
        with trio.CancelScope(shield=True):
            if process.poll() is None:
                await trio.to_thread.run_sync(_kill_tree, process.pid)
            with suppress(OSError, AttributeError):
                os.killpg(process.pid, signal.SIGKILL)
            code = await process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                await pipe.aclose()
    return Ran(code, bytes(out), bytes(err), stops[0] if stops else None)


def _kill_tree(pid: int) -> None:
    """Descendants may have left the process group."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for each in (*parent.children(recursive=True), parent):
            with suppress(psutil.Error):
                each.kill()
