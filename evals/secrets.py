"""`scan_diff`'s rules beside detect-secrets: recall on planted secrets, and false alarms on a clean tree."""

import json
import random
import shutil
import sysconfig
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import trio

from henchmen.config.settings import Settings
from henchmen.evals.planted import planted
from henchmen.runtime import open_runtime

COPIES = 10
_NO_COMMIT = "0" * 40

Places = set[tuple[str, int]]


async def secrets(peer: str | None, tree: str | None) -> dict[str, Any]:
    """`peer` is a detect-secrets command. `tree` is the standard library unless given."""
    report: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as work:
        dirty, clean = Path(work, "planted"), Path(work, "clean")
        kinds = await trio.to_thread.run_sync(_plant, dirty)
        await trio.to_thread.run_sync(copy_tree, Path(tree or sysconfig.get_path("stdlib")), clean)
        for folder in (dirty, clean):
            for command in ("init", "add --force .", "-c user.name=A -c user.email=a@example.org commit -m Start"):
                await trio.run_process(["git", *command.split()], cwd=folder, capture_stdout=True, capture_stderr=True)
        report |= {"kinds": len(set(kinds.values())), "planted": len(kinds)}
        for name in ("henchmen", "detect-secrets") if peer else ("henchmen",):
            found, _ = await (_ours(dirty) if name == "henchmen" else _theirs(dirty, str(peer)))
            started = time.perf_counter()
            alarms, personal = await (_ours(clean) if name == "henchmen" else _theirs(clean, str(peer)))
            missed = Counter(kind for file, kind in kinds.items() if file not in {path for path, _ in found})
            report[name] = {
                "recall": round(1 - missed.total() / len(kinds), 3),
                "missed": dict(missed),
                "lines_flagged_in_clean_tree": len(alarms),
                "of_them_outside_tests": sum("test" not in path for path, _ in alarms),
                "personal_data_in_clean_tree": personal,
                "clean_tree_s": round(time.perf_counter() - started, 1),
            }
    return report


def _plant(folder: Path) -> dict[str, str]:
    folder.mkdir()
    kinds = {}
    for copy in range(COPIES):
        for number, (kind, (line, _)) in enumerate(planted(random.Random(f"report {copy}")).items()):
            name = f"file_{copy}_{number}.{('py', 'txt', 'yaml', 'sh', 'js')[copy % 5]}"
            (folder / name).write_text(f"{line}\n", encoding="utf-8")
            kinds[name] = kind
    return kinds


def copy_tree(tree: Path, folder: Path) -> None:
    shutil.copytree(tree, folder, ignore=shutil.ignore_patterns("site-packages", "__pycache__", "*.so", "*.a", ".git"))


async def _ours(folder: Path) -> tuple[Places, dict[str, int]]:
    async with open_runtime(Settings()) as runtime:
        scan = await runtime.scan_diff(str(folder), f"{_NO_COMMIT}..HEAD", rules_only=True)
    spans = [span for chunk in scan.chunks for span in chunk.spans]
    places = (str(span.where).rpartition(":") for span in spans if span.kind == "secret")
    others = Counter(str(span.kind) for span in spans if span.kind != "secret")
    return {(path, int(line)) for path, _, line in places}, dict(others)


async def _theirs(folder: Path, command: str) -> tuple[Places, dict[str, int]]:
    # Verifying would send each finding to its vendor.
    done = await trio.run_process([command, "scan", "--no-verify"], cwd=folder, capture_stdout=True)
    return {(path, hit["line_number"]) for path, hits in json.loads(done.stdout)["results"].items() for hit in hits}, {}
