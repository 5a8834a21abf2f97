import json
import sys
from types import SimpleNamespace

import pytest

from support import ROOT

sys.path.insert(0, str(ROOT / "lib/devrun/emu/site"))


@pytest.fixture
def run_probe(capsys, tmp_path, monkeypatch):
    """Runs a probe in this process, on the emulation. `trial` is a Trial, or a set-up function."""
    from devrun.emu.storage import one_thread
    from devrun.probe import Probe

    monkeypatch.setenv("DEVRUN_ARTIFACTS", str(tmp_path / "artifacts"))

    def run(trial, *flags, cases=({"k": 1},), **options):
        setup = trial if callable(trial) else lambda device, case: trial
        probe = trial if isinstance(trial, Probe) else Probe(lambda args: cases, setup, name="probe_x", **options)
        with one_thread(), pytest.raises(SystemExit) as ending:
            probe.main([str(flag) for flag in flags])
        out, err = capsys.readouterr()
        lines = out.splitlines()
        rows = [json.loads(line, parse_constant=pytest.fail) for line in lines if line.startswith("{")]
        row = rows[0] if rows else {}
        checks = row.get("checks", {})
        return SimpleNamespace(
            status=ending.value.code,
            lines=lines,
            err=err,
            rows=rows,
            row=row,
            checks={name: check["status"] for name, check in checks.items()},
            reasons={name: check.get("reason") for name, check in checks.items()},
        )

    return run
