"""The child's side of a helper process: orders on stdin, JSON lines on stdout."""

import json
import os
import sys
import threading
from typing import Any


def take_orders() -> dict[str, Any]:
    """Read the orders, then exit as soon as stdin closes: it does so however the parent dies."""
    orders: dict[str, Any] = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return orders


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)
