"""Talk with the person at the terminal."""

import sys

import trio

from henchmen.checks.terminal import printable


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


async def ask(prompt: str) -> str:
    if sys.stdin.isatty():
        print(printable(prompt), end="", file=sys.stderr, flush=True)

    def read() -> str:
        # Unbuffered, so that a thread left waiting holds no lock when the program ends.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            return stream.readline().decode(sys.stdin.encoding, "replace")

    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


def say(text: str) -> None:
    print(printable(text), flush=True)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
