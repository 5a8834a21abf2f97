"""A run of a probe: open the device, run the chosen cases, and publish a row for each."""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib.metadata
import os
import platform
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from devrun.errors import UserError
from devrun.probe import profiler
from devrun.probe.artifacts import ArtifactStore
from devrun.probe.case_run import CaseRun
from devrun.probe.cases import parameters
from devrun.probe.checks import MODEL_STEP
from devrun.probe.declaration import Case, Trial
from devrun.probe.device import Device, WantedMesh, describe
from devrun.probe.output import Output, send_native_output_to_stderr
from devrun.probe.runtime import Runtime, watcher_is_on
from devrun.probe.scorecard import Scorecard
from devrun.probe.waits import WAITS
from devrun.wire import events
from devrun.wire.rows import Row, Status


class Session:
    def __init__(
        self, probe: str, setup: Callable[[Any, Case], Trial], options: argparse.Namespace, output: Output
    ) -> None:
        self._probe, self._setup, self._options, self._output = probe, setup, options, output
        self._runtime = Runtime.current()
        output.why_no_values = self._runtime.lacks("values")
        self._store = ArtifactStore(probe)
        self._board = os.environ.get(events.BOARD_VARIABLE) or None
        self._mesh: Row = {}
        unwanted = options.no_profiler or options.small or options.no_time
        self._why_no_profiler = profiler.switch_on(self._runtime, "--no-profiler was given" if unwanted else None)

    def run(self, cases: Mapping[str, Case], device_options: Mapping[str, Any], mesh: WantedMesh) -> None:
        if self._runtime is not Runtime.EMU:
            send_native_output_to_stderr()
        events.send(events.ProbeStarted(self._probe, self._options.seed, _versions(self._runtime)))
        for name in cases:
            events.send(events.CasePlanned(name))
        waiting = dict(cases)
        started, waited = time.perf_counter(), WAITS.seconds
        try:
            events.send(events.StepStarted("open device"))
            with Device.opened(self._runtime, device_options, mesh) as device:
                self._board = device.board()
                self._mesh = {"mesh": device.mesh.shape} if mesh else {}
                try:
                    self._run_cases(device, waiting)
                finally:
                    events.send(events.StepStarted("close device"))
        except UserError as error:
            self._output.trouble = str(error)
        except RuntimeError as error:
            traceback.print_exc()
            self._output.trouble = f"the device failed: {describe(error)}"
        for name, case in waiting.items():
            scorecard = self._new_scorecard(name, case)
            scorecard.end(Status.NOT_RUN, self._output.trouble or "")
            self._output.publish(scorecard.row())
        held = time.perf_counter() - started
        self._output.note(
            f"the device was open for {held:.1f} s, {held - WAITS.seconds + waited:.1f} s of it for host work"
        )

    def _run_cases(self, device: Device, waiting: dict[str, Case]) -> None:
        for name in list(waiting):
            case = waiting.pop(name)
            gc.collect()
            gc.freeze()  # as at opening, for what a case imported: torch.compile alone doubles the objects
            scorecard = self._new_scorecard(name, case)
            events.send(events.CaseStarted(name, parameters(case)))
            try:
                self._run_case(device, name, case, scorecard)
            except UserError as error:
                scorecard.end(Status.ERROR, f"in {scorecard.step}: {error}")
                self._output.note(f"{name}: {error}")
            except (Exception, SystemExit) as error:  # a kernel's sys.exit(0) must not end the probe as a pass
                traceback.print_exc()
                scorecard.end(Status.ERROR, f"in {scorecard.step}: {describe(error)}")
                if self._is_device_error(error, scorecard.step):
                    self._output.trouble = f"a device error in {name} stopped the probe: {describe(error)}"
            self._output.publish(scorecard.row())
            if self._output.trouble:
                return

    def _run_case(self, device: Device, name: str, case: Case, scorecard: Scorecard) -> None:
        scorecard.start("set-up")
        trial = self._setup(device.handle, case)
        if not isinstance(trial, Trial):
            raise TypeError(f"the set-up returns a Trial, not {type(trial).__name__}")
        release = trial.release or (lambda: None)
        try:
            CaseRun(device, name, trial, scorecard, self._options, self._why_no_profiler).run(self._store)
        except Exception:
            with contextlib.suppress(Exception):  # the first error is the one to report
                release()
            raise
        scorecard.start("release")
        release()

    def _is_device_error(self, error: BaseException, step: str) -> bool:
        """ttnn raises RuntimeError for a dead device and a refused call alike, so only a mock chip goes on."""
        from_ttnn = isinstance(error, RuntimeError) and not isinstance(error, NotImplementedError)
        return from_ttnn and step != MODEL_STEP and self._runtime is not Runtime.DRY

    def _new_scorecard(self, name: str, case: Case) -> Scorecard:
        identity = {"probe": self._probe, "case": name, "target": self._runtime.value, "board": self._board}
        if variant := os.environ.get(events.VARIANT_VARIABLE):
            identity["target_variant"] = variant
        return Scorecard(
            {**identity, "seed": self._options.seed, "watcher": watcher_is_on()}, parameters(case) | self._mesh
        )


def _versions(runtime: Runtime) -> dict[str, str]:
    versions = {"python": platform.python_version(), "numpy": np.__version__, "torch": str(torch.__version__)}
    if runtime is not Runtime.EMU:
        # A ttnn built from source is often on the path without being installed.
        installed = next(iter(importlib.metadata.distributions(name="ttnn")), None)
        versions["ttnn"] = installed.version if installed else getattr(sys.modules["ttnn"], "__version__", "unknown")
    return versions
