"""News of slow steps, such as a download."""

import shutil
import sys
import time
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
    """Prints to stderr: a bar on a terminal, and elsewhere a line for each tenth."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None
        self._began = 0.0, 0

    def __call__(self, progress: Progress) -> None:
        step = progress.message, 10 * progress.done // (progress.total or 1)
        if not self._last or self._last[0] != progress.message:
            self._began = time.monotonic(), progress.done
        if sys.stderr.isatty():
            end = "" if progress.done < progress.total else "\n"
            print(f"\r\x1b[K{self._bar(progress)}", end=end, file=sys.stderr, flush=True)
        elif step != self._last:
            print(progress, file=sys.stderr, flush=True)
        self._last = step

    def _bar(self, progress: Progress) -> str:
        if not progress.total:
            return progress.message
        from tqdm import tqdm

        (since, first), width = self._began, shutil.get_terminal_size().columns - 1
        shape = "{l_bar}{bar}| {remaining} left"
        elapsed, message = time.monotonic() - since, progress.message
        return tqdm.format_meter(
            progress.done, progress.total, elapsed, width, message, bar_format=shape, initial=first
        )
