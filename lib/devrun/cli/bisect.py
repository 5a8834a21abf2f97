"""Find the commit that brought a failure, a slowdown or a loss of accuracy, also if it shows only sometimes.

It moves this checkout from commit to commit, and puts it back at the end.

Exits 0 if one commit is blamed, 1 for a range that could not be narrowed, 2 if the two ends were not confirmed.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from devrun import settings, terminal
from devrun.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from devrun.bisect.show import BisectReport

_SETTINGS = tuple(name for name in settings.RUN_OPTIONS if name not in ("repeat", "hold", "keep_going"))
_REQUEST = ("good", "bad", "build", "case", "metric")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "devrun bisect --good REV --bad REV [--build CMD] [OPTIONS] -- COMMAND...\n"
        "       devrun bisect --resume | --abort"
    )
    parser.set_defaults(passed_on=[])
    add = parser.add_argument
    add("--good", metavar="REV", help="a commit on which the command passes")
    add("--bad", metavar="REV", help="a later one on which it does not")
    add("--build", metavar="CMD", help="shell line that builds a commit (default: build in [tool.devrun.bisect])")
    add("--case", metavar="NAME", help="judge only this case or pytest test")
    add("--metric", metavar="NAME", help="seek the commit that made this worse, such as ms_kernel or max_err_kernel")
    add("--max-runs", type=int, default=1000, metavar="N", help="then stop, and give the range (default: 1000)")
    add("--json", action="store_true", help="print the result and each step as JSON")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on with this checkout's unfinished bisect")
    add("--abort", action="store_true", help="give it up, and put the checkout back")
    settings.add_options(parser, *_SETTINGS)


def run(args: argparse.Namespace) -> int:
    _check(args)
    from devrun.bisect import session
    from devrun.bisect.record import BisectRequest
    from devrun.wire.rows import dumps

    def show(report: BisectReport) -> None:
        print(dumps(report.to_json(), indent=1) if args.json else terminal.fitted(report.as_text()), flush=True)

    if args.abort:
        session.abort()
        return 0
    if args.resume:
        return session.resume(args.max_runs, show)
    build = _projects_build() if args.build is None else args.build
    request = BisectRequest(args.good, args.bad, args.passed_on, build or None, args.case, args.metric)
    return session.begin(request, settings.resolve_for_one_target(args), args.max_runs, show)


def _check(args: argparse.Namespace) -> None:
    if args.max_runs < 1:
        raise UserError(f"--max-runs: {args.max_runs} is not a whole number from 1 up")
    if args.resume or args.abort:
        given = [settings.flag(name) for name in (*_REQUEST, *_SETTINGS) if getattr(args, name) is not None]
        if given or args.passed_on:
            raise UserError(
                f"an unfinished bisect keeps its command and options; leave out {[*given, 'the command'][0]}"
            )
    elif not (args.good and args.bad and args.passed_on):
        raise UserError("write devrun bisect --good REV --bad REV [--build CMD] -- COMMAND...")


def _projects_build() -> str | None:
    path, table = settings.project_table("bisect")
    for key, value in table.items():
        if key.lower() != "build":
            raise UserError(f"{path}: [tool.devrun.bisect] has no key '{key}'; {did_you_mean(key, ['build'])}")
        if not isinstance(value, str):
            raise UserError(f"{path}: [tool.devrun.bisect] build: must be a string")
    return next(iter(table.values()), None)
