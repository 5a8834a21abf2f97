"""How to run something again: a typed command with its variables, made a shell line only to be printed."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from devrun import terminal
from devrun.results.record import Run, Verdict
from devrun.results.secrets import HIDDEN
from devrun.wire.rows import NO_ADDRESS

_MOST_CASES_NAMED = 12
_GATED_RUNS = "logs/reproduce"
"""Apart from the night's log folder, whose `latest` stays the night."""


class Invocation(NamedTuple):
    variables: Mapping[str, str]
    options: Mapping[str, str | None]
    """By flag. None for one that takes no value."""
    command: Sequence[str]
    gate: Sequence[str] = ()
    """The arguments of a `devrun gate` that judges the run afterwards."""
    subcommand: Sequence[str] = ()
    """With its own arguments. Without one, devrun runs the command once."""

    def with_gate(self, *arguments: str) -> Invocation:
        options = {**self.options, "--log-dir": _GATED_RUNS}
        return self._replace(options=options, gate=["gate", f"{_GATED_RUNS}/latest", *arguments])

    def without(self, *flags: str) -> Invocation:
        return self._replace(options={flag: value for flag, value in self.options.items() if flag not in flags})

    def as_bisect(self, *arguments: str, watcher: bool) -> Invocation:
        """With the watcher only if the failure was seen with it, since its pauses can hide a race."""
        once = self.without("--repeat", "--keep-going", *["--watcher"] * (not watcher))
        return once._replace(gate=(), subcommand=["bisect", *arguments])

    def line(self, program: str | None = None) -> str:
        program = program or terminal.program()
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        options = [word for option in self.options.items() for word in option if word is not None]
        line = f"{program} {shlex.join([*self.subcommand, *options, '--', *self.command])}"
        line = f"env {shlex.join(variables)} {line}" if variables else line
        return f"{line} && {program} {shlex.join(self.gate)}" if self.gate else line


def invocation(run: Run, case: str | None = None) -> Invocation:
    """The same run up to `case`, or to the one that went wrong. After a hang, with the watcher on."""
    options: dict[str, str | None] = {"--target": run.target, **(run.options or {})}
    # One that holds a secret is left to the shell that it is pasted into.
    variables = {name: value for name, value in run.user_env.items() if HIDDEN not in value}
    wants_watcher = run.watcher or run.verdict in (Verdict.HANG, Verdict.TIMEOUT)
    has_watcher = "TT_METAL_WATCHER" in variables or any("TT_METAL_WATCHER=" in word for word in run.command)
    if wants_watcher and run.target in ("card", "sim") and not has_watcher:
        options["--watcher"] = None
    return Invocation(variables, options, _up_to(run, case or run.case or run.first_failed_case))


def _up_to(run: Run, case: str | None) -> Sequence[str]:
    """A test alone. A probe's cases share a program cache, so only the first is known to fail without the others."""
    if run.pytest and case in run.planned:
        # An id that held an address names nothing in another process, but its function does.
        node_id = case.partition("[")[0] if NO_ADDRESS in case else case
        return [*run.pytest.command, node_id if run.pytest.root == "." else f"{run.pytest.root}/{node_id}"]
    # Behind `sh -c` or make, arguments added at the end would not reach the probe.
    takes_arguments = run.probe and "-c" not in run.command and any(word.endswith(".py") for word in run.command)
    if not (takes_arguments and case in run.planned):
        return run.command
    cases, seed = run.planned[: run.planned.index(case) + 1], ["--seed", str(run.seed or 0)]
    if len(cases) > _MOST_CASES_NAMED:
        return [*_without(run.command, ["--seed"]), *seed]
    named = [word for name in cases for word in ("--case", name)]
    return [*_without(run.command, ["--case", "--skip", "--seed"]), *named, *seed]


def _without(words: Sequence[str], options: Sequence[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if before not in options and word.partition("=")[0] not in options]
