"""The one way in which a Trial is checked, for probes and for tests alike."""

from __future__ import annotations

import contextlib
from typing import Any

from devrun.probe.artifacts import ArtifactStore
from devrun.probe.case_run import CaseRun, TrialOptions
from devrun.probe.declaration import Trial
from devrun.probe.device import Device
from devrun.probe.runtime import Runtime
from devrun.probe.scorecard import Scorecard
from devrun.wire.rows import Row

_DEFAULTS = TrialOptions()


def run_trial(
    device: Any,
    trial: Trial,
    name: str = "trial",
    options: TrialOptions = _DEFAULTS,
    *,
    scorecard: Scorecard | None = None,
    store: ArtifactStore | None = None,
) -> Row:
    """Make every check on an open ttnn device, release the trial, and return its row. A failed check does not raise.

    `name` and the seed decide the inputs. With a `scorecard` of its own, the caller has the row after an error too.
    """
    if not isinstance(trial, Trial):
        raise TypeError(f"a Trial is needed here, not {type(trial).__name__}")
    scorecard, release = scorecard or Scorecard({"case": name, "seed": options.seed}, {}), trial.release or (lambda: 0)
    opened = Device(device, Runtime.current())
    with opened.watched():
        try:
            CaseRun(opened, name, trial, scorecard, options).run(store or ArtifactStore("trial"))
        except Exception:
            with contextlib.suppress(Exception):  # the first error is the one to report
                release()
            raise
        scorecard.start("release")
        release()
    return scorecard.row()
