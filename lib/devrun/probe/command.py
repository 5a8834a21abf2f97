"""A probe's command line."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from devrun.errors import UserError, did_you_mean
from devrun.probe.cases import by_name, select
from devrun.probe.declaration import Case, Trial
from devrun.probe.output import Output
from devrun.probe.space import Constraint, DeclaredSpace, HuntLink, from_params
from devrun.wire import events
from devrun.wire.arguments import ChoiceParser
from devrun.wire.debugging import allow_inspection
from devrun.wire.selection import Selection

# Importing `Probe` comes before importing ttnn, which logs as it loads.
events.send(events.ProbeImported())
if os.isatty(1) and "TT_METAL_WATCHER" not in os.environ:  # the watcher names the kernels in lines of mere information
    os.environ.setdefault("TT_LOGGER_LEVEL", "error")
    os.environ.setdefault("LOGURU_LEVEL", "INFO")


class Probe:
    """`cases(args)` lists the cases, and `setup(device, case)` makes one of them ready to run.

    `mesh` is (rows, columns) of chips, or True for all of them in one row. `device_options` go to `ttnn.open_device`,
    or to `ttnn.open_mesh_device`. The name is the script's, unless one is given.

    `space` has the values of each parameter that should work, for `devrun hunt`. `where(case)`, or each of a list of
    such functions, says whether they go together.
    """

    def __init__(
        self,
        cases: Callable[[argparse.Namespace], Iterable[Case]],
        setup: Callable[[Any, Case], Trial],
        *,
        device_options: Mapping[str, Any] | None = None,
        name: str | None = None,
        mesh: bool | tuple[int, int] = False,
        space: Mapping[str, Iterable[Any]] | None = None,
        where: Constraint | Sequence[Constraint] = (),
    ) -> None:
        self._space = DeclaredSpace(space or {}, where)
        self._cases, self._setup, self._device_options = cases, setup, device_options or {}
        self._name = name or Path(sys.argv[0]).stem
        self._parser, self._has_mesh = _parser(), bool(mesh)
        if mesh:
            shape = None if mesh is True else "x".join(map(str, mesh))
            words = f"the mesh to open (default: {shape or 'all chips in one row'})"
            self._parser.add_argument("--mesh", type=_mesh_shape, default=shape, metavar="ROWSxCOLUMNS", help=words)
        self.add_argument = self._parser.add_argument
        """Adds a flag of the probe's own, as in argparse. Its value is in the `args` that `cases` gets."""

    def main(self, argv: Sequence[str] | None = None) -> NoReturn:
        """Run, and exit with 0 if every case passed, else 1."""
        options = self._parse(argv)
        try:
            if options.list:
                for name, _ in self._selected(options):
                    events.send(events.CasePlanned(name))  # stdout may also hold what ttnn logged on import
                    print(name)
                sys.exit(0)
            output = Output(self._name, options.json)
        except UserError as error:
            self._parser.exit(1, f"{self._name}: {error}\n")
        try:
            self._run(options, output)
        except UserError as error:
            output.trouble = str(error)
        except BrokenPipeError:  # as in `probe | head -1`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            output.trouble = "stopped, because nothing reads its output any more"
        except Exception as error:
            traceback.print_exc()
            output.trouble = f"stopped by {type(error).__name__}, outside any case"
        except KeyboardInterrupt:
            output.trouble = "interrupted"
            output.finish()
            sys.exit(128 + signal.SIGINT)
        sys.exit(0 if output.finish() else 1)

    def _parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        options, unknown = self._parser.parse_known_args(argv)
        if unknown:
            flag = unknown[0].partition("=")[0]
            self._parser.error(f"unknown argument {flag}; {did_you_mean(flag, self._parser._option_string_actions)}")
        return options

    def _selected(self, options: argparse.Namespace) -> list[tuple[str, Case]]:
        cases = from_params(options.params, self._space) if options.params else by_name(self._cases(options)).items()
        chosen = set(select([name for name, _ in cases], options.case, options.skip))
        return [(name, case) for name, case in cases if name in chosen]

    def _run(self, options: argparse.Namespace, output: Output) -> None:
        cases: list[tuple[str, Case]] | HuntLink
        if address := (Selection.given() or Selection()).hunt:
            cases = HuntLink(address, self._space, is_mesh=self._has_mesh)
        elif not (selected := self._selected(options)):
            raise UserError("no case was run, so nothing was shown")
        elif not (cases := [(name, case) for name, case in selected if name not in output.done]):
            return
        allow_inspection()
        try:
            from devrun.probe.session import Session  # needs ttnn, which `compare` and `--list` do without
        except ModuleNotFoundError as error:
            raise UserError(f"{sys.executable} has no {error.name}; run the probe with a Python that has") from None
        mesh = self._has_mesh and (options.mesh or True)
        Session(self._name, self._setup, options, output).run(cases, self._device_options, mesh)


def _parser() -> argparse.ArgumentParser:
    parser = ChoiceParser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--small", action="store_true", help="run the small cases, without timing them")
    add("--json", type=Path, metavar="PATH", help="keep the list of rows so far in this file")
    add("--no-time", action="store_true", help="check only")
    add("--no-profiler", action="store_true", help="leave ttnn's device profiler off")
    add("--list", action="store_true", help="print the names of the cases, without opening the device")
    add("--case", action="append", default=[], metavar="GLOB", help="run only these cases; may be repeated")
    add("--skip", action="append", default=[], metavar="GLOB", help="leave these cases out; may be repeated")
    add("--params", action="append", metavar="JSON", help="run this case, or this list of cases, and no others")
    add("--seed", type=_at_least(0), default=0, help="of the input values (default: 0)")
    add("--loop", type=_at_least(1), default=1, metavar="N", help="repeat each call and replay N times, to find races")
    return parser


def _mesh_shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9][0-9]*)x([1-9][0-9]*)", text)):
        raise argparse.ArgumentTypeError(f"write the rows and columns of chips as in 2x4, not {text!r}")
    return int(match[1]), int(match[2])


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return number
