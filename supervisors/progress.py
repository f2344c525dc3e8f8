"""News of slow steps, such as a download."""

import sys
from collections.abc import Callable

from msgspec import Struct


class Progress(Struct, frozen=True):
    """`total` is 0 when there is nothing to count."""

    message: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.message}: {100 * self.done // self.total}%" if self.total else self.message


Notify = Callable[[Progress], None]


class ProgressPrinter:
    """Prints to stderr: in place on a terminal, and elsewhere a line for each tenth."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None

    def __call__(self, progress: Progress) -> None:
        step = progress.message, 10 * progress.done // (progress.total or 1)
        if sys.stderr.isatty():
            print(
                f"\r\x1b[K{progress}", end="" if progress.done < progress.total else "\n", file=sys.stderr, flush=True
            )
        elif step != self._last:
            print(progress, file=sys.stderr, flush=True)
        self._last = step
