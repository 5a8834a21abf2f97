"""A run of a probe: open the device, run the chosen cases, and publish a row for each."""

from __future__ import annotations

import argparse
import gc
import importlib.metadata
import os
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from devrun.emu.strict import at_users_line
from devrun.errors import UserError
from devrun.probe import profiler
from devrun.probe.artifacts import ArtifactStore
from devrun.probe.case_run import TrialOptions
from devrun.probe.cases import parameters
from devrun.probe.declaration import Case, Trial
from devrun.probe.device import Device, WantedMesh, describe
from devrun.probe.output import Output, send_native_output_to_stderr
from devrun.probe.runtime import Runtime, watcher_is_on
from devrun.probe.scorecard import Scorecard
from devrun.probe.space import HuntLink
from devrun.probe.trial import run_trial
from devrun.probe.waits import WAITS
from devrun.wire import events
from devrun.wire.rows import Row, Status


class Session:
    def __init__(
        self, probe: str, setup: Callable[[Any, Case], Trial], options: argparse.Namespace, output: Output
    ) -> None:
        self._probe, self._setup, self._output = probe, setup, output
        self._runtime = Runtime.current()
        output.why_no_values = self._runtime.lacks("values")
        self._store = ArtifactStore(probe)
        self._board = os.environ.get(events.BOARD_VARIABLE) or None
        self._mesh: Row = {}
        timed = not (options.small or options.no_time)
        unwanted = "--no-profiler was given" if options.no_profiler or not timed else None
        self._options = TrialOptions(options.seed, options.loop, timed, profiler.switch_on(self._runtime, unwanted))

    def run(
        self, cases: list[tuple[str, Case]] | HuntLink, device_options: Mapping[str, Any], mesh: WantedMesh
    ) -> None:
        if self._runtime is not Runtime.EMU:
            send_native_output_to_stderr()
        events.send(events.ProbeStarted(self._probe, self._options.seed, _versions(self._runtime)))
        hunt, planned = (cases, []) if isinstance(cases, HuntLink) else (None, cases)
        self._output.plan(name for name, _ in planned)
        waiting = iter(planned)
        started, waited = time.perf_counter(), WAITS.seconds
        try:
            events.send(events.StepStarted("open device"))
            with Device.opened(self._runtime, device_options, mesh) as device, device.watched():
                self._board = device.board()
                self._mesh = {"mesh": device.mesh.shape} if mesh else {}
                try:
                    self._run_cases(device, hunt or waiting, hunt)
                finally:
                    events.send(events.StepStarted("close device"))
        except UserError as error:
            self._output.trouble = str(error)
        except RuntimeError as error:
            traceback.print_exc()
            self._output.trouble = f"the device failed: {describe(error)}"
        for name, case in waiting:
            scorecard = self._new_scorecard(name, case)
            scorecard.end(Status.NOT_RUN, self._output.trouble or "")
            self._output.publish(scorecard.row())
        held = time.perf_counter() - started
        self._output.note(
            f"the device was open for {held:.1f} s, {held - WAITS.seconds + waited:.1f} s of it for host work"
        )

    def _run_cases(self, device: Device, cases: Iterable[tuple[str, Case]], hunt: HuntLink | None) -> None:
        for name, case in cases:
            gc.collect()
            gc.freeze()  # as at opening, for what a case imported: torch.compile alone doubles the objects
            scorecard = self._new_scorecard(name, case)
            self._output.begin(name, parameters(case))
            raised, is_refused = None, False
            try:
                scorecard.start("set-up")
                setup, handle = self._setup, device.handle
                run_trial(handle, setup(handle, case), name, self._options, scorecard=scorecard, store=self._store)
            except UserError as error:
                scorecard.end(Status.ERROR, f"in {scorecard.step}: {error}")
                self._output.note(f"{name}: {error}")
            except (Exception, SystemExit) as error:  # a kernel's sys.exit(0) must not end the probe as a pass
                if not (unmodelled := at_users_line(error)):
                    traceback.print_exc()
                raised, is_refused = unmodelled or describe(error), is_a_refusal(error, scorecard.step)
                scorecard.end(Status.ERROR, f"in {scorecard.step}: {raised}")
            # Only now is the error gone, and with it the tensors that its frames held.
            if raised and not device.answers():
                self._output.trouble = f"a device error in {name} stopped the probe: {raised}"
                events.send(events.InnerRunWentWrong("fail", "the device no longer answers", needs_reset=False))
            self._output.publish(row := scorecard.row())
            if self._output.trouble:
                return
            if hunt:
                hunt.answer(row, is_refused=is_refused)

    def _new_scorecard(self, name: str, case: Case) -> Scorecard:
        identity = {"probe": self._probe, "case": name, "target": self._runtime.value, "board": self._board}
        if variant := os.environ.get(events.VARIANT_VARIABLE):
            identity["target_variant"] = variant
        return Scorecard(
            {**identity, "seed": self._options.seed, "watcher": watcher_is_on()}, parameters(case) | self._mesh
        )


def is_a_refusal(error: BaseException, step: str) -> bool:
    """Whether ttnn said no to a case. What it took once and refuses later, or what the probe raises, is a failure."""
    raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    is_ttnns = isinstance(error, RuntimeError) or Path(sys.modules["ttnn"].__file__ or "").parent in raised_in.parents
    return bool(at_users_line(error)) or (is_ttnns and step in ("set-up", "inputs", "first call"))


def _versions(runtime: Runtime) -> dict[str, str]:
    versions = {"python": platform.python_version(), "numpy": np.__version__, "torch": str(torch.__version__)}
    if runtime is not Runtime.EMU:
        # A ttnn built from source is often on the path without being installed.
        installed = next(iter(importlib.metadata.distributions(name="ttnn")), None)
        versions["ttnn"] = installed.version if installed else getattr(sys.modules["ttnn"], "__version__", "unknown")
    return versions
