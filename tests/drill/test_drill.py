import json
import os
import shlex
import signal

import pexpect
import pytest

import support
from devrun.drill.exercises import EXERCISES
from devrun.drill.runner import Runner
from devrun.targets import sim
from devrun.targets.base import Site
from support.cards import Host
from support.real_ttnn import run_script

PIPELINES = [
    ["hang", [1, 0], "ncrisc", None, "short_reader.cpp", [], "pass"],
    ["hang", [0, 1], "ncrisc", "CRBW", "wrong_buffer.cpp", [], "pass"],
    ["hang", [1, 1], "trisc0", None, "missing_pop.cpp", [], "pass"],
    ["hang", [1, 1], "brisc", None, "wrong_core.cpp", [], "pass"],
    ["hang", [1, 0], "ncrisc", "CWFW", "waiting_cycle.cpp", [], "pass"],
]


def python_that(folder, shell_line):
    program = folder / "their-python"
    program.write_text(f"#!/bin/sh\n{shell_line}\n")
    program.chmod(0o755)
    return program


@pytest.mark.sim
def test_without_a_card_all_kernels_are_handled_rightly_on_sim(tmp_path):
    result = support.devrun("drill", "--json", "--stall", "2", cwd=tmp_path)
    drill = json.loads(result.stdout)
    assert (result.returncode, drill["result"], drill["target"]) == (0, "pass", "sim"), result.stdout
    names = ("verdict", "core", "processor", "waypoint", "kernel", "processes_left", "next_run")
    assert [
        [kernel["checks"][name]["found"] for name in names] for kernel in drill["kernels"] if "core" in kernel["checks"]
    ] == [
        ["hang", [1, 0], "brisc", "CWFW", "starved_buffer.cpp", [], "pass"],
        ["hang", [0, 1], "ncrisc", "CRBW", "overfilled_buffer.cpp", [], "pass"],
        ["hang", [1, 1], "brisc", "NSW", "lost_semaphore.cpp", [], "pass"],
        ["hang", [0, 0], "ncrisc", "K", "endless_loop.cpp", [], "pass"],
        ["fault", [0, 1], "brisc", "K", "failed_assert.cpp", [], "pass"],
        ["fault", [1, 0], "ncrisc", "NARW", "misaligned_read.cpp", [], "pass"],
        *(PIPELINES if "DEVRUN_SIMULATOR" not in os.environ else []),
    ]
    assert "the dispatch timeout" in drill["not_exercised"] or "DEVRUN_SIMULATOR" in os.environ
    for kernel in drill["kernels"]:
        evidence = "".join(path.read_text() for path in (tmp_path / kernel["run"]).glob("evidence/*stack*"))
        assert "run_kernel" in evidence


@pytest.mark.sim
def test_on_a_card_it_resets_that_card_alone_and_the_default_health_check_clears_it(tmp_path):
    """The card is staged, and its Python runs the real kernel on the simulator."""
    launch = sim.prepare(Site(tmp_path / "sim", tmp_path, {}, None, print))
    variables = {**launch.defaults, **{name: value for name, value in launch.required.items() if value is not None}}
    command = ["env", *(f"{name}={value}" for name, value in variables.items()), launch.python]
    # It does not answer the question for its version: on a card, the simulator's old ttnn would be refused.
    python = python_that(tmp_path, f'[ "$1" = -c ] || exec {shlex.join(command)} "$@"')
    host = Host(tmp_path, cards=2)
    options = ["--yes", "--device", "1", "--stall", "2", "--python", python]
    result = host.devrun("drill", "lost_semaphore", *options, env={"DEVRUN_HEALTH_CMD": ""})
    assert result.returncode == 0, result.stdout + result.stderr
    assert "pass: 1 of 1 kernels handled correctly on the card" in result.stdout
    assert host.journal() == [("reset", [host.addresses[1]])]


@pytest.mark.dry
def test_the_calls_are_legal_on_the_newest_ttnn(tmp_path):
    body = """
        from devrun.drill import launch
        ttnn.close_device(device)
        for exercise in launch.EXERCISES.values():
            launch.run_kernel(exercise)
            print("launched", exercise.name)
    """
    result = run_script("dry", tmp_path, body)
    assert (result.returncode, result.stdout.count("launched ")) == (0, 11), result.stderr


@pytest.mark.parametrize("target", ["emu", "dry"])
def test_a_target_without_kernels_exercises_nothing_and_does_not_pass(tmp_path, target):
    result = support.devrun("drill", "--target", target, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stdout.count("use --target sim") == len(EXERCISES)
    assert result.stdout.splitlines()[-1].startswith("not exercised: 0 of 11")


@pytest.mark.parametrize(
    ("arguments", "words"), [(["starved_bufer"], "did you mean 'starved_buffer'"), (["--stall", "0"], "no hang")]
)
def test_bad_arguments_are_refused(tmp_path, arguments, words):
    result = support.devrun("drill", *arguments, cwd=tmp_path)
    assert result.returncode == 125
    assert words in result.stderr


def test_on_a_card_without_a_terminal_it_warns_and_refuses(tmp_path):
    host = Host(tmp_path, cards=2)
    result = host.devrun("drill", "--device", "1")
    assert result.returncode == 125
    assert host.addresses[1] in result.stderr
    assert host.addresses[0] not in result.stderr
    assert "--yes" in result.stderr
    assert not (tmp_path / "logs").exists()


@pytest.mark.parametrize(("answer", "status"), [("", 125), ("no", 125), ("Y", 2)])
def test_on_a_card_it_asks_first_and_hangs_nothing_unless_a_healthy_run_passes(tmp_path, answer, status):
    host = Host(tmp_path)
    python = python_that(tmp_path, f'echo "$@" >>{tmp_path}/started; exit 1')
    arguments = [*support.DEVRUN[1:], "drill", "--python", str(python)]
    terminal = pexpect.spawn(support.DEVRUN[0], arguments, cwd=tmp_path, env=os.environ | host.env, timeout=None)
    terminal.expect(f"hang a kernel.*reset.*{host.addresses[0]}.*Go on")
    assert not (tmp_path / "started").exists()
    terminal.sendline(answer)
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == status
    started = (tmp_path / "started").read_text() if status == 2 else ""
    assert ("devrun.probe.health" in started, "launch" in started) == (status == 2, False)


@pytest.mark.slow
def test_a_kernel_that_does_not_hang_fails_the_drill(tmp_path):
    result = Host(tmp_path).devrun("drill", "Endless-Loop", "--yes", "--python", python_that(tmp_path, "true"))
    assert result.returncode == 1
    assert "verdict: expected hang, found pass" in result.stdout


def test_ctrl_c_ends_the_run_in_progress_and_starts_no_other(tmp_path):
    python = python_that(tmp_path, f"echo $$ >{tmp_path}/pid.new; mv {tmp_path}/pid.new {tmp_path}/pid; exec sleep 600")
    drill = Host(tmp_path).start("drill", "--yes", "--python", python)
    support.wait_until((tmp_path / "pid").exists)
    os.killpg(drill.pid, signal.SIGINT)
    assert support.finish(drill).returncode == 130
    assert not support.alive(int((tmp_path / "pid").read_text()))
    (record,) = tmp_path.glob("logs/drills/*/runs/*/run.json")
    assert json.loads(record.read_text())["verdict"] == "interrupted"


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_the_run_in_progress_does_not_outlive_the_drill(tmp_path, number):
    python = python_that(tmp_path, f"echo $$ >{tmp_path}/pid.new; mv {tmp_path}/pid.new {tmp_path}/pid; exec sleep 600")
    drill = Host(tmp_path).start("drill", "--yes", "--python", python)
    support.wait_until((tmp_path / "pid").exists)
    drill.send_signal(number)
    assert support.finish(drill).returncode == -number
    support.wait_until(lambda: not support.alive(int((tmp_path / "pid").read_text())))


@pytest.mark.slow
def test_a_process_that_outlives_devrun_is_found_and_ended(tmp_path, monkeypatch):
    leaky = f'sleep 600 2>/dev/null & echo $! >{tmp_path}/pid; {shlex.quote(support.DEVRUN[0])} "$@"'
    monkeypatch.setattr("sys.executable", str(python_that(tmp_path, leaky)))
    runner = Runner(tmp_path / "logs", ["--target=emu", "--python=true"])
    run = runner.run("anything", stall_s=1)
    pid = int((tmp_path / "pid").read_text())
    assert run.left == [f"{pid} (sleep)"]
    support.wait_until(lambda: not support.alive(pid))
