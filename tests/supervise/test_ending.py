"""The whole tree ends, however it hides and however devrun itself ends."""

import os
import signal
import sys

import psutil
import pytest

from support import DEVRUN, alive, devrun, finish, last_record, start, wait_until
from support.scripts import await_ready, processes_in, python, read_until

HIDING_PLACES = {
    "plain child": "pass",
    "own process group": "os.setpgid(0, 0)",
    "own session": "os.setsid()",
    "double fork": "os.setsid(); os.fork() and os._exit(0)",
    "ignores TERM": "signal.signal(signal.SIGTERM, signal.SIG_IGN)",
    "stopped": "ready(); os.kill(os.getpid(), signal.SIGSTOP)",
    "empty environment": "os.setsid(); os.execve('/bin/sh', ['sh', '-c', 'echo ready $$; exec sleep 999'], {})",
}


def with_descendant(hide, then="forever()"):
    return python(f"""
        if os.fork() == 0:
            {hide}
            ready()
            forever()
        {then}
    """)


@pytest.mark.parametrize("hide", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_no_descendant_is_left_when_devrun_returns(tmp_path, hide):
    process = start("--grace", 0.2, "--", *with_descendant(hide), cwd=tmp_path)
    [descendant] = await_ready(process)
    process.terminate()
    assert finish(process).returncode == 143
    assert not alive(descendant)
    assert processes_in(tmp_path) == []


@pytest.mark.slow
def test_orphans_of_a_clean_exit_are_ended_and_do_not_hold_up_the_return(tmp_path):
    command = with_descendant("os.setsid()", then="sys.stdin.readline()")
    process = start("-t", 0, "--", *command, cwd=tmp_path, stdin=-1)
    [orphan] = await_ready(process)
    result = finish(process, "go\n")
    assert (result.returncode, last_record(tmp_path)["verdict"]) == (0, "pass")
    assert not alive(orphan)
    assert f"pid {orphan}" in result.stderr


def test_a_tree_that_keeps_forking_is_ended(tmp_path):
    command = python("""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ready()
        for _ in range(20000):
            os.fork() and os._exit(0)
            time.sleep(0.002)
    """)
    process = start("--grace", 0.1, "--", *command, cwd=tmp_path)
    await_ready(process)
    finish(process)
    assert processes_in(tmp_path) == []
    assert "survivors" not in last_record(tmp_path)


@pytest.mark.slow
def test_the_time_limit_needs_nothing_from_a_command_stuck_in_native_code(tmp_path):
    command = python("""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        sum(range(10**18))
    """)
    result = devrun("-t", 0.5, "--grace", 0.1, "--", *command, cwd=tmp_path)
    assert (result.returncode, last_record(tmp_path)["verdict"]) == (124, "timeout")
    assert processes_in(tmp_path) == []


def test_a_stopped_command_is_continued_so_that_it_can_act_on_term(tmp_path):
    command = python("""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("cleaned up")))
        ready()
        os.kill(os.getpid(), signal.SIGSTOP)
    """)
    process = start("--grace", 600, "--", *command, cwd=tmp_path)
    [pid] = await_ready(process)
    wait_until(lambda: psutil.Process(pid).status() == "stopped")
    process.terminate()
    assert "cleaned up" in finish(process).stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_every_stop_signal_leads_to_the_same_clean_up(tmp_path, number):
    process = start("--", *with_descendant("os.setsid()"), cwd=tmp_path)
    [descendant] = await_ready(process)
    process.send_signal(number)
    assert finish(process).returncode == 128 + number
    assert last_record(tmp_path)["verdict"] == "interrupted"
    assert not alive(descendant)


def test_int_reaches_the_command_first_so_that_it_can_close_the_device(tmp_path):
    command = python("""
        try:
            ready()
            forever()
        except KeyboardInterrupt:
            print("closed the device")
    """)
    process = start("--grace", 600, "--", *command, cwd=tmp_path)
    await_ready(process)
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.returncode, result.stdout) == (130, "closed the device\n")


def test_a_second_ctrl_c_kills_at_once(tmp_path):
    command = python("""
        signal.signal(signal.SIGINT, lambda *_: print("ignored"))
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ready()
        forever()
    """)
    process = start("--grace", 600, "--", *command, cwd=tmp_path)
    await_ready(process)
    process.send_signal(signal.SIGINT)
    read_until(process.stdout, "ignored")
    process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 130


def test_under_nohup_a_hangup_ends_nothing(tmp_path):
    command = python("ready(); sys.stdin.readline()")
    ignore = lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)  # noqa: E731
    process = start("--", *command, cwd=tmp_path, stdin=-1, preexec_fn=ignore)
    [pid] = await_ready(process)
    process.send_signal(signal.SIGHUP)
    os.kill(pid, signal.SIGHUP)
    assert finish(process, "\n").returncode == 0


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["devrun", "its process group"])
def test_the_tree_dies_even_if_devrun_gets_kill(tmp_path, kill):
    hide = "os.setsid(); signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    process = start("--grace", 0.2, "--", *with_descendant(hide), cwd=tmp_path)
    [descendant] = await_ready(process)
    scratch = os.path.dirname(psutil.Process(descendant).environ()["DEVRUN_EVENTS"])  # noqa: PTH120
    kill(process.pid, signal.SIGKILL)
    finish(process)
    wait_until(lambda: not processes_in(tmp_path))
    assert last_record(tmp_path)["verdict"] == "running"
    assert not os.access(scratch, os.F_OK)


@pytest.mark.slow
def test_the_tree_dies_even_if_the_guardian_gets_kill(tmp_path):
    process = start("--", *with_descendant("os.setsid()"), cwd=tmp_path)
    [descendant] = await_ready(process)
    [guardian] = psutil.Process(process.pid).children()
    guardian.kill()
    assert finish(process).returncode == 137
    assert not alive(descendant)


def test_a_process_that_proc_hides_is_a_survivor(tmp_path):
    blind = "from devrun.supervise import tree; tree.descendants = lambda _: []; tree.KILL_WAIT_S = 0.1"
    command = [sys.executable, "-c", f"{blind}; import devrun.__main__", "--grace", "0", "--", "sh", "-c"]
    script = "until [ -e go ]; do sleep 0.05; done &"
    try:
        psutil.Popen([*command, script], cwd=tmp_path).wait()
        assert last_record(tmp_path)["survivors"] == ["a process that /proc does not show"]
    finally:
        (tmp_path / "go").touch()
    wait_until(lambda: not processes_in(tmp_path))


def test_a_command_that_signals_its_own_group_does_not_reach_devrun(tmp_path):
    assert devrun("--", "sh", "-c", "kill 0", cwd=tmp_path).returncode == 143
    assert last_record(tmp_path)["verdict"] == "crash"


def test_only_descendants_of_the_command_are_ever_signalled(tmp_path):
    command = python("ready(); forever()")
    process = start("--", *command, cwd=tmp_path)
    [pid] = await_ready(process)
    twin = psutil.Popen(command, cwd=tmp_path, env=psutil.Process(pid).environ(), stdout=-1)
    try:
        twin.stdout.readline()
        process.terminate()
        finish(process)
        assert not alive(pid)
        assert twin.poll() is None
    finally:
        twin.kill()
        twin.communicate()


def test_a_child_that_devrun_inherited_is_left_alone(tmp_path):
    script = 'sleep 999 >/dev/null 2>&1 & echo $!; exec "$@"'
    shell = psutil.Popen(["sh", "-c", script, "sh", *DEVRUN, "-t", "0.1", "--", "sleep", "99"], cwd=tmp_path, stdout=-1)
    bystander = psutil.Process(int(shell.communicate()[0]))
    try:
        assert shell.returncode == 124
        assert alive(bystander.pid)
    finally:
        bystander.kill()


def test_a_stranger_holding_the_pipe_does_not_hold_up_the_return(tmp_path):
    process = start("--", *python("ready(); sys.stdin.readline(); print('last')"), cwd=tmp_path, stdin=-1)
    [pid] = await_ready(process)
    with open(f"/proc/{pid}/fd/1", "w"):  # noqa: PTH123
        result = finish(process, "\n")
    assert (result.returncode, result.stdout) == (0, "last\n")


@pytest.mark.slow
def test_time_spent_suspended_does_not_count_and_the_tree_is_suspended_too(tmp_path):
    command = with_descendant("os.setsid()", then="sys.stdin.readline()")
    process = start("-t", 0, "--", *command, cwd=tmp_path, stdin=-1)
    [descendant] = await_ready(process)
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: {psutil.Process(pid).status() for pid in (process.pid, descendant)} == {"stopped"})
    began = psutil.Process(descendant).create_time()
    psutil.wait_procs([psutil.Process(descendant)], timeout=2)
    process.send_signal(signal.SIGCONT)
    assert finish(process, "\n").returncode == 0
    lived = (tmp_path / "logs/latest/run.json").stat().st_mtime - began
    assert last_record(tmp_path)["duration_s"] < lived - 0.9


def test_a_quick_exit_imports_nothing_heavy(tmp_path):
    result = psutil.Popen(
        [sys.executable, "-X", "importtime", "-m", "devrun", "--", "echo"],
        cwd=tmp_path,
        stderr=-1,
        stdout=-1,
        text=True,
    ).communicate()[1]
    imported = {line.rpartition("|")[2].strip() for line in result.splitlines()}
    assert "devrun.protocol.run" in imported
    assert not imported & {"torch", "numpy", "ttnn", "scipy", "psutil", "rich", "jinja2", "rattler"}
