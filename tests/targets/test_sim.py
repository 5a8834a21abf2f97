import sys
import textwrap
from pathlib import Path

import psutil
import pytest

import support
from devrun.targets.sim.recipe import RECIPE
from support.real_ttnn import PRELUDE, card_users_shell, run_script, start_script


@pytest.mark.sim
def test_a_healthy_script_of_many_operations_passes_under_the_watcher(tmp_path):
    body = """
        a, b = torch.randint(-2, 3, (2, 64, 64)).float()
        on_a, on_b = tile(a), tile(b)
        for _ in range(3):
            assert torch.equal(ttnn.to_torch(ttnn.add(on_a, on_b)).float(), a + b)
        assert torch.equal(ttnn.to_torch(ttnn.matmul(on_a, on_b)).float(), a @ b)
        assert torch.equal(ttnn.to_torch(ttnn.transpose(on_a, 0, 1)).float(), a.T)
        ttnn.close_device(device)
    """
    result = run_script("sim", tmp_path, body, "--watcher=0.2")
    record = support.last_record(tmp_path)
    assert (result.returncode, record["verdict"], record["findings"]) == (0, "pass", []), result.stderr
    assert result.stdout.count("Watcher checking device 0") > 1
    assert "left running" not in result.stderr


@pytest.mark.sim
def test_the_variables_of_a_card_user_do_not_change_the_target(tmp_path):
    body = """
        assert str(device.compute_with_storage_grid_size()) == "(x=2,y=2)"
        assert torch.all(ttnn.to_torch(ttnn.add(tile(torch.ones(32, 32)), tile())) == 1)
        assert os.environ["TT_VISIBLE_DEVICES"] == "" and "LD_PRELOAD" not in os.environ
    """
    result = run_script("sim", tmp_path, body, "--python", sys.executable, env=card_users_shell(tmp_path))
    assert result.returncode == 0, result.stderr
    assert f"{sys.executable} is not used" in result.stderr
    assert not any((tmp_path / "kernel-cache").iterdir())


@pytest.mark.sim
def test_the_drivers_reads_go_through_the_lock(tmp_path):
    tracing = ["env", "LD_DEBUG=bindings", f"LD_DEBUG_OUTPUT={tmp_path}/bindings"]
    support.devrun("--target", "sim", "--", *tracing, "python", "-c", "import ttnn", cwd=tmp_path)
    lines = (line for path in tmp_path.glob("bindings.*") for line in path.read_text().splitlines())
    bound = [line for line in lines if "tt_SimulationDevice16read_from_device" in line]
    assert bound
    assert all("libdevrun_stand_ins.so" in line for line in bound)


@pytest.mark.sim
def test_rows_that_are_not_whole_words_reach_the_device_and_come_back(tmp_path):
    body = """
        for width in (1, 3, 4, 13, 33):
            for memory in (ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG):
                rows = torch.arange(1, 7 * width + 1).reshape(7, width).bfloat16()
                assert torch.equal(ttnn.to_torch(ttnn.from_torch(rows, device=device, memory_config=memory)), rows)
        weights = torch.arange(1, 73).reshape(4, 2, 3, 3).bfloat16()
        permuted = ttnn.permute(ttnn.from_torch(weights, device=device), (2, 3, 1, 0))
        assert torch.equal(ttnn.to_torch(permuted), weights.permute(2, 3, 1, 0))
    """
    result = run_script("sim", tmp_path, body)
    assert result.returncode == 0, result.stderr


@pytest.mark.sim
def test_the_simulators_death_ends_the_run_with_a_message(tmp_path):
    body = """
        print("ready", flush=True)
        while True:
            ttnn.to_torch(tile())
    """
    process = start_script("sim", tmp_path, body)
    assert "ready\n" in process.stdout
    family = psutil.Process(process.pid).children(recursive=True)
    (simulator,) = (each for each in family if each.cmdline()[:2] == [str(RECIPE.interpreter), "-I"])
    simulator.kill()
    result = support.finish(process)
    assert support.last_record(tmp_path)["verdict"] == "crash"
    assert "the simulator stopped: it was killed by signal 9" in result.stderr
    assert "the simulator stopped" in (tmp_path / "logs/latest/simulator.log").read_text()
    assert not any(support.alive(each.pid) for each in family)


@pytest.mark.sim
def test_a_limit_of_the_simulator_ends_the_whole_run_at_once_and_is_no_hang(tmp_path):
    (tmp_path / "far.cpp").write_text(
        "void kernel_main() { noc_async_read(get_noc_addr(7, 7, 0x80000), 0x80000, 32); noc_async_read_barrier(); }"
    )
    body = """
        from devrun.wire import events
        with events.device_wait("my kernel"):
            run_kernel("far.cpp")
    """
    (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(body))
    result = support.devrun("--target", "sim", "--", "sh", "-c", "python script.py; sleep 1000", cwd=tmp_path)
    record = support.last_record(tmp_path)
    reason = "the simulator stopped at a limit of its own, during my kernel"
    assert (record["verdict"], record["reason"], record["reset_advised"]) == ("crash", reason, False), result.stderr
    (finding,) = record["findings"]
    assert finding["kind"] == "simulator"
    assert "the core at (7, 7), which is not among those simulated" in finding["explanation"]


@pytest.mark.sim
def test_an_illegal_transfer_is_not_called_a_limit_and_is_reported_from_inside_pytest(tmp_path):
    (tmp_path / "skewed.cpp").write_text("void kernel_main() { noc_async_read(get_noc_addr(0x80404), 0x80000, 64); }")
    (tmp_path / "test_it.py").write_text(f"{PRELUDE}\ndef test_it():\n    run_kernel('skewed.cpp')\n")
    result = support.devrun("--target", "sim", "--", "python", "-m", "pytest", cwd=tmp_path)
    (finding,) = support.last_record(tmp_path)["findings"]
    assert (result.returncode, finding["kind"]) == (134, "simulator")
    assert "would go wrong on a card too" in finding["explanation"]
    assert "misaligned transfer" in result.stderr and "TT_SIM_" not in finding["explanation"]


@pytest.mark.sim
def test_division_follows_risc_v_and_an_edited_kernel_is_compiled_again(tmp_path):
    answers = [
        *[("div", 7, 0, -1), ("divu", 7, 0, -1), ("rem", -7, 0, -7), ("remu", 7, 0, 7)],
        *[("div", -7, 2, -3), ("rem", -7, 2, -1), ("rem", 7, -2, 1), ("divu", -1, 2, 2**31 - 1), ("remu", -1, 10, 5)],
        *[("div", -(2**31), -1, -(2**31)), ("rem", -(2**31), -1, 0), ("mul", -3, 5, -15)],
    ]

    def run_with(answers):
        lines = [
            f'asm volatile("{op} %0, %1, %2" : "=r"(got) : "r"(int({a})), "r"(int({b}))); ASSERT(got == int({want}));'
            for op, a, b, want in answers
        ]
        (tmp_path / "divide.cpp").write_text("\n".join(["void kernel_main() { int got;", *lines, "}"]))
        return run_script("sim", tmp_path, "run_kernel('divide.cpp')", "--watcher")

    right = run_with(answers)
    assert right.returncode == 0, right.stderr
    wrong = run_with([*answers[:-1], ("mul", -3, 5, -16)])
    assert support.last_record(tmp_path)["verdict"] == "fault", wrong.stderr


@pytest.mark.sim
def test_processes_of_one_run_each_get_a_simulator_side_by_side_or_nested(tmp_path):
    (tmp_path / "script.py").write_text(
        PRELUDE
        + "import subprocess\n"
        + "assert torch.all(ttnn.to_torch(tile(torch.ones(32, 32))) == 1)\n"
        + "ttnn.close_device(device)\n"
        + "subprocess.run(sys.argv[1:] or ['true'], check=True)\n"
        + "print('done', os.environ['NNG_SOCKET_NAME'])\n"
    )
    line = "python script.py & python script.py python script.py; wait"
    result = support.devrun("--target", "sim", "--", "sh", "-c", line, cwd=tmp_path)
    sockets = {line.split()[1] for line in result.stdout.splitlines() if line.startswith("done ")}
    assert len(sockets) == 3, result.stderr
    assert not [path for name in sockets for path in Path("/tmp").glob(f"*{name}")]


def test_a_users_own_simulator_is_used_as_it_is(tmp_path):
    (tmp_path / "libttsim.so").touch()
    theirs = {"TT_METAL_SIMULATOR": tmp_path / "libttsim.so", "TT_METAL_HOME": "/their/tt-metal"}
    command = ["sh", "-c", 'echo "$TT_METAL_SIMULATOR $TT_METAL_HOME ${ARCH_NAME-unset}"']
    result = support.devrun("--target", "sim", "--", *command, cwd=tmp_path, env=theirs | {"XDG_CACHE_HOME": tmp_path})
    assert result.stdout == f"{tmp_path}/libttsim.so /their/tt-metal unset\n"
    assert not (tmp_path / "devrun/envs").exists()


def test_a_missing_simulator_of_the_users_is_unavailable(tmp_path):
    result = support.devrun("--target", "sim", "--", "true", cwd=tmp_path, env={"TT_METAL_SIMULATOR": "/no/such.so"})
    assert result.returncode == 125
    assert "/no/such.so, which does not exist" in result.stderr


@pytest.mark.sim
def test_the_shared_memory_of_mpi_does_not_outlive_the_run(tmp_path):
    body = """
        print(*(line for line in open("/proc/self/maps") if "sm_segment" in line), flush=True)
        os._exit(0)
    """
    [segment] = {word for word in run_script("sim", tmp_path, body).stdout.split() if "sm_segment" in word}
    assert not Path(segment).exists()
