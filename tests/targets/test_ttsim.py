"""On Tenstorrent's simulator itself: `bin/test --simulator LIBRARY`."""

import pytest

import support
from support.real_ttnn import run_script

pytestmark = pytest.mark.ttsim

STARVE = """
    from devrun.drill import launch
    ttnn.generic_op([tile(), tile()], launch.alone(launch.EXERCISES["starved_buffer"]))
    ttnn.synchronize_device(device)
"""
MISALIGNED_PROBE = """
from devrun.drill import launch
from devrun.probe import Input, Probe, Trial
import ttnn

def kernel(x):
    y = ttnn.generic_op([x, ttnn.clone(x)], launch.alone(launch.EXERCISES["misaligned_read"]))
    return ttnn.add(y, y)

def setup(device, case):
    return Trial(inputs=[Input((32, 32))], kernel=kernel, model=lambda x: x + x, bound=abs)

Probe(lambda args: [{"case": "reads_askew"}], setup).main()
"""
MISALIGNED_TEST = """
from devrun.drill import launch

def test_askew():
    launch.run_kernel(launch.EXERCISES["misaligned_read"])
"""


def test_a_trace_replays_under_the_watcher_and_closing_is_no_hang(tmp_path):
    body = """
        x = tile(torch.ones(32, 32))
        ttnn.add(x, x)
        trace = ttnn.begin_trace_capture(device, cq_id=0)
        y = ttnn.add(x, x)
        ttnn.end_trace_capture(device, trace, cq_id=0)
        threes = ttnn.from_torch(torch.full((32, 32), 3).bfloat16(), layout=ttnn.TILE_LAYOUT)
        ttnn.copy_host_to_device_tensor(threes, x)
        ttnn.execute_trace(device, trace, cq_id=0)
        assert (ttnn.to_torch(y) == 6).all()
        ttnn.close_device(device)
    """
    result = run_script("sim", tmp_path, body, "--watcher", "--stall", "15")
    assert result.returncode == 0, result.stderr
    assert "Dump #1 completed" in (tmp_path / "logs/latest/generated/watcher/watcher.log").read_text()


def test_the_dispatch_timeout_alone_catches_a_hang(tmp_path):
    run_script("sim", tmp_path, STARVE, "--stall", "5")
    record = support.last_record(tmp_path)
    assert (record["verdict"], record["watcher"]) == ("hang", False)
    assert [finding["kind"] for finding in record["findings"]] == ["dispatch_timeout"]


def test_undefined_behaviour_in_a_probe_names_the_case_and_the_operation(tmp_path):
    (tmp_path / "probe.py").write_text(MISALIGNED_PROBE)
    support.devrun("--target", "sim", "--", "python", "probe.py", cwd=tmp_path)
    record, (row,) = support.last_record(tmp_path), support.last_rows(tmp_path)
    assert (record["verdict"], record["case"], record["findings"][0]["kind"]) == ("fail", "reads_askew", "simulator")
    assert "ttnn.generic_op" in record["findings"][0]["explanation"]
    assert (row["status"], row["target_variant"]) == ("error", record["target_variant"])
    assert "UndefinedBehavior" in row["error"]


def test_pytest_does_not_swallow_the_simulators_last_words(tmp_path):
    (tmp_path / "test_it.py").write_text(MISALIGNED_TEST)
    support.devrun("--target", "sim", "--", "pytest", "test_it.py", cwd=tmp_path)
    record = support.last_record(tmp_path)
    assert (record["case"], record["findings"][0]["kind"]) == ("test_it.py::test_askew", "simulator")


@pytest.mark.parametrize("statement", ["undeclared();", r'asm volatile(".rept 30000\nnop\n.endr");'])
def test_dry_with_a_real_compiler_refuses_an_edit_that_the_stand_in_has_passed(tmp_path, statement):
    assert run_script("sim", tmp_path, "").returncode == 0  # fetches the compiler, if none was named
    script = f"""
        from devrun.drill import launch
        exercise = launch.EXERCISES["starved_buffer"]._replace(name="{tmp_path}/kernel")
        ttnn.generic_op([tile(), tile()], launch.alone(exercise))
    """
    (tmp_path / "kernel.cpp").write_text("void kernel_main() {}")
    assert run_script("dry", tmp_path, script).returncode == 0
    (tmp_path / "kernel.cpp").write_text(f"void kernel_main() {{ {statement} }}")
    assert run_script("dry", tmp_path, script, "--sfpi", "none").returncode == 0
    assert run_script("dry", tmp_path, script).returncode == 1
    record = support.last_record(tmp_path)
    assert (record["target_variant"], record["findings"][0]["kind"]) == ("compiled", "compile")
