"""Time and memory of the command on large sources, with a language model that answers at once."""

import csv
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import trio

from henchmen.evals.instant_server import instant_model
from henchmen.evals.secrets import copy_tree

LOG_BYTES = 50_000_000
CAUSE = "src/codec/frame.c:212:9: error: implicit declaration of function 'crc_update'"
_WORDS = """account audit batch buffer cache cart client codec config cursor event export filter frame graph index
    invoice ledger limit lock mail metric order page parser policy price queue quota report route schema search session
    shard socket stock stream table token upload user view worker""".split()


async def scale() -> dict[str, Any]:
    async with instant_model() as model:
        env = {name: value for name, value in os.environ.items() if name not in ("MINION_CONFIG", "MINION_ROSTER")}
        env |= {"MINION_BACKEND": model.backend, "MINION_MODEL": model.model, "MINION_BASE_URL": model.base_url}
        return await trio.to_thread.run_sync(_measure, env)


def _measure(env: dict[str, str]) -> dict[str, Any]:
    report: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as work:
        log, library = Path(work, "build.log"), Path(work, "lib")
        with log.open("w", encoding="utf-8") as stream:
            stream.writelines(_log_lines())
        copy_tree(Path(sysconfig.get_path("stdlib")), library)

        reply, report["log"] = _command(env, "lookup", "Why did this CI run fail?", str(log))
        lines = log.read_bytes().splitlines(keepends=True)
        report["log"] |= _sizes(reply, ["grep", "-C3", "-iE", "error|fail", str(log)])
        report["log"] |= {"tail_200_bytes": sum(map(len, lines[-200:])), "cause_quoted": CAUSE in json.dumps(reply)}
        reply, report["library"] = _command(env, "lookup", "Where are HTTP redirects limited?", str(library))
        report["library"] |= _sizes(reply, ["grep", "-rIi", "-C3", "redirect", str(library)])

        for count in (3000, 30_000):
            _write_rows(rows := Path(work, f"rows_{count}.csv"), count)
            _write_rows(examples := Path(work, "examples.csv"), 300)
            arguments = str(rows), "--column", "text", "--examples", str(examples)
            report[f"table_{count}"] = _command(env, "classify-table", *arguments)[1]
    return report


def _command(env: dict[str, str], *arguments: str) -> tuple[dict[str, Any], dict[str, Any]]:
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "henchmen", *arguments, "--json"]
    with tempfile.TemporaryFile() as printed:
        process = psutil.Popen(command, env=env, stdout=printed, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        printed.seek(0)
        reply = json.load(printed)
    figures = {"seconds": round(time.perf_counter() - started, 1), "peak_mb": round(peak / 1e6)}
    return reply, figures | {"exit": process.returncode}


def _sizes(reply: dict[str, Any], grep: list[str]) -> dict[str, Any]:
    return {
        "source_chars": reply["searched"]["chars"],
        "reply_chars": len(json.dumps(reply)),
        "grep_bytes": len(subprocess.run(grep, capture_output=True).stdout),
        "quotes": reply["quotes"],
    }


def _log_lines() -> Iterator[str]:
    """A made-up parallel build. Its one real error comes long before the end, among harmless lines that say error."""
    rng, size, failed = random.Random(0), 0, False
    while size < LOG_BYTES:
        a, b, c = rng.sample(_WORDS, 3)
        line = rng.choice(
            (
                f"[{rng.randrange(9000)}/9000] Building C object src/{a}/{b}.c.o",
                f"tests/{a}/test_{b}.py::test_{c}_{rng.choice(('error', 'failure', 'works'))} PASSED",
                f"DEBUG GET /v2/{a}/{rng.getrandbits(64):016x} 200 in {rng.randrange(900)} ms",
                f"DEBUG cache hit for {rng.getrandbits(128):032x}",
                f"WARNING {a} request failed, retrying in {rng.randrange(9)} s",
            )
        )
        if not failed and size > 0.9 * LOG_BYTES:
            line, failed = f"{CAUSE}\nmake[2]: *** [src/codec/frame.c.o] Error 1", True
        line = f"2027-01-04T09:{size * 60 // (LOG_BYTES + 1):02}:{rng.uniform(10, 59):.4f}Z {line}\n"
        size += len(line)
        yield line
    yield "Process completed with exit code 2.\n"


def _write_rows(file: Path, count: int) -> None:
    rng = random.Random(count)
    topics = {"billing": "I was charged twice for the", "shipping": "My parcel is late, with the"}
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(("text", "label"))
        for label in rng.choices(list(topics), k=count):
            writer.writerow((f"{topics[label]} {' '.join(rng.sample(_WORDS, 5))}", label))
