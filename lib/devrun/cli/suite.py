"""Run the nightly job. Exits 0 if it is green, 1 if red, 125 if nothing could run, and 128+N after signal N."""

from __future__ import annotations

import argparse
from pathlib import Path

from devrun import settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", type=Path, metavar="SUITE.toml", help="the suite file")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on with a night that was interrupted or killed")
    add("--rerun-failed", action="store_true", help="repeat the red cases of the last night, without recording them")
    add = parser.add_argument
    add("--shard", metavar="I/N", help="run the I-th of N parts, counting from 1")
    add("--night", metavar="NAME", help="the same for all shards of one night, such as the scheduler's job number")
    add("--history", type=Path, metavar="DIR", help="the baseline folder (default: LOG_DIR/history/SUITE)")
    add("--require-baseline", action=argparse.BooleanOptionalAction, help="whether a night with no baseline is red")
    add("--target", metavar="NAME", help="card, sim, dry or emu, in place of the suite file's")
    per_run = ("timeout", "stall", "grace", "watcher", "check_ops", "python")
    options = (*per_run, *settings.TARGET_OPTIONS, *settings.CARD_OPTIONS, "log_dir")
    settings.add_options(parser, *options)


def run(args: argparse.Namespace) -> int:
    from devrun.suite.request import from_arguments
    from devrun.suite.run import run_suite

    return run_suite(from_arguments(args))
