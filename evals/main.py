"""The `henchmen-eval` command. Each subcommand prints its figures as JSON."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import trio

from henchmen.config.errors import MinionError
from henchmen.config.loading import load_settings
from henchmen.evals import datasets
from henchmen.evals.bench import bench
from henchmen.evals.overhead import overhead
from henchmen.evals.startup import startup


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        figures = trio.run(options.run, options)
    except MinionError as error:
        print(error, file=sys.stderr)
        return 2
    print(msgspec.json.format(msgspec.json.encode(figures)).decode())
    return 0


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="henchmen-eval", description="Measure Henchmen.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("bench", help="Speed and accuracy beside a plain baseline, on a JSON Lines set")
    run.add_argument("data", help="Rows of text+label, claim+source+verdict, text+fields or source+summary")
    run.add_argument("--config", metavar="FILE", help="The models to use (default: the MINION_* variables)")
    run.add_argument("--half", choices=("tune", "report"), default="report")
    run.add_argument("--items", type=_count, help="Default: 100 for classify and grounded, else 20")
    run.add_argument("--timed", type=_count, default=20, help="How many of them both arms are timed on")
    run.add_argument("--at-once", type=_count, default=1, help="Calls given to Henchmen at a time")
    run.add_argument("--skew", type=float, metavar="SHARE", help="Give the commonest label this share of the items")
    run.add_argument("--max-words", type=_count, default=50, help="For summaries")
    run.add_argument("--keep", type=Path, metavar="FILE", help="Keep the baseline's untimed answers for the next run")
    run.add_argument("--baseline", action=argparse.BooleanOptionalAction, default=True)
    run.add_argument("--answers", action="store_true", help="Also print each expected and given answer")
    run.set_defaults(run=_bench)
    commands.add_parser("overhead", help="Client CPU for each call, beside instructor and bare httpx").set_defaults(
        run=lambda _: overhead()
    )
    commands.add_parser("startup", help="Start-up time of the command and the MCP server").set_defaults(
        run=lambda _: startup()
    )
    return parser


async def _bench(options: argparse.Namespace) -> dict[str, Any]:
    *items, warm_up = datasets.load(options.data, options.half, max_words=options.max_words)
    count = options.items or (100 if warm_up.tool in ("classify", "grounded") else 20)
    items = datasets.skewed(items, count, options.skew) if options.skew else items[:count]
    report = await bench(
        load_settings(options.config),
        items,
        warm_up,
        timed=options.timed,
        at_once=options.at_once,
        baseline=options.baseline,
        kept=options.keep,
    )
    if not options.answers:
        del report["answers"]
    return {"set": Path(options.data).name, "half": options.half} | report
