"""Nights with the real harness."""

import pytest

from devrun.drill.exercises import EXERCISES
from support import ROOT
from support.nights import Site, table

HANGING_PROBE = """
import numpy as np
from devrun.drill.exercises import EXERCISES
from devrun.drill.launch import alone
from devrun.probe import Input, Probe, Trial
import ttnn

def setup(device, case):
    def stuck(x):
        ttnn.generic_op([x, x], alone(EXERCISES["starved_buffer"]))
        return x

    return Trial(inputs=[Input((32, 32))], kernel=stuck if case["case"] == "stuck" else ttnn.neg, model=np.negative)

Probe(lambda args: [{"case": name} for name in ("before", "stuck", "after")], setup).main()
"""


@pytest.mark.slow
def test_a_shipped_probe_is_gated_on_its_second_night(tmp_path):
    site = Site(tmp_path).write(table("probe", path=str(ROOT / "probes/probe_upk.py"), args=["--small"]))
    site.run(status=0)
    site.run("--require-baseline", status=0)
    assert len(site.night.cases) > 1 and all(case.duration_s for case in site.night.cases)
    assert site.night.compared >= len(site.night.cases)


@pytest.mark.sim
def test_a_real_hung_kernel_costs_its_case_only_and_the_watcher_names_it(tmp_path):
    (tmp_path / "hanging.py").write_text(HANGING_PROBE)
    site = Site(tmp_path).write(table("probe", path="hanging.py", stall=15))
    site.run("--target", "sim", status=1, env={"DEVRUN_PYTHON": ""})
    assert site.statuses() == {"before": "pass", "stuck": "hang", "after": "pass"}
    finding, truth = site.night.cases[1].with_watcher.findings[0], EXERCISES["starved_buffer"]
    assert (finding.core, finding.waypoint) == (truth.core, truth.waypoint)
    assert finding.kernel.endswith(truth.kernel.name)
