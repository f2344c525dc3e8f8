"""A hash chain for each session, with a link for each run. It holds hashes and counts, and no text."""

import hashlib
import json
from sqlite3 import Connection
from typing import Any

from msgspec import Struct

FIRST = "0" * 64


class Verdict(Struct, frozen=True, kw_only=True):
    """`head` is the last hash, to keep somewhere else. `problem` says why it is not `ok`."""

    ok: bool
    receipts: int
    head: str | None
    problem: str | None = None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def append(db: Connection, run: str) -> str:
    """It is made from the run's own rows, so a run that crashed gets one too."""
    row = db.execute("SELECT session, status, input, output, usage, ended FROM runs WHERE id = ?", (run,)).fetchone()
    events = db.execute(
        "SELECT type, data FROM events WHERE session = ? AND run = ? ORDER BY id", (row["session"], run)
    )
    facts = {
        "session": row["session"],
        "run": run,
        "status": row["status"],
        "ended": row["ended"],
        "prompt_sha256": digest(row["input"]),
        "response_sha256": None if row["output"] is None else digest(row["output"]),
        "usage": json.loads(row["usage"]),
        "events": [{"type": kind} | json.loads(data) for kind, data in events],
    }
    last = "SELECT number, hash FROM receipts WHERE session = ? ORDER BY number DESC LIMIT 1"
    number, previous = db.execute(last, (row["session"],)).fetchone() or (0, FIRST)
    body = json.dumps(facts, separators=(",", ":"))
    link = digest(previous + body)
    db.execute("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", (row["session"], number + 1, body, previous, link))
    return link


def listed(db: Connection, session: str) -> list[dict[str, Any]]:
    rows = db.execute("SELECT number, hash, previous, body FROM receipts WHERE session = ? ORDER BY number", (session,))
    return [dict(row) | {"body": json.loads(row["body"])} for row in rows]


def verify(db: Connection, session: str, head: str | None) -> Verdict:
    """A `head` that was saved earlier must still be in the chain."""
    hashes, problem = [FIRST], None
    for row in db.execute("SELECT * FROM receipts WHERE session = ? ORDER BY number", (session,)):
        if row["previous"] != hashes[-1] or row["number"] != len(hashes):
            problem = problem or f"receipt {row['number']} does not follow the one before it"
        elif digest(row["previous"] + row["body"]) != row["hash"]:
            problem = problem or f"receipt {row['number']} was changed"
        hashes.append(row["hash"])
    if head is not None and head.strip().lower() not in hashes[1:]:
        problem = problem or "the given head is not in the chain, which was rewritten or shortened"
    return Verdict(
        ok=problem is None, receipts=len(hashes) - 1, head=hashes[-1] if hashes[1:] else None, problem=problem
    )
