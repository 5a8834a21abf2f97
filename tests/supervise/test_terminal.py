"""devrun at a real terminal, under an interactive shell."""

import os
import shlex

import pexpect
import psutil
import pytest

from support import DEVRUN, PATIENCE_S, last_record, wait_until
from support.scripts import PRELUDE, processes_in


@pytest.fixture
def shell(tmp_path):
    env = {**os.environ, "PS1": "PROMPT> ", "TERM": "dumb"}
    shell = pexpect.spawn("bash", ["--norc", "-i"], cwd=tmp_path, env=env, encoding="utf-8", timeout=PATIENCE_S)
    shell.delaybeforesend = None
    shell.expect("PROMPT> ")

    def run(source, *options, line="{}"):
        (tmp_path / "job.py").write_text(PRELUDE + source)
        shell.sendline(line.format(shlex.join([*DEVRUN, *options, "--", "python", "job.py"])))

    def status():
        shell.expect("PROMPT> ")
        shell.sendline("echo status=$?")
        shell.expect(r"status=(\d+)")
        return int(shell.match[1])

    shell.run, shell.status_of_job = run, status
    yield shell
    shell.close(force=True)


def test_breakpoint_works(shell):
    shell.run("answer = 6 * 7\nbreakpoint()\nprint('went on')")
    shell.expect_exact("(Pdb) ")
    shell.sendline("p answer")
    shell.expect("42")
    shell.sendline("c")
    shell.expect("went on")
    assert shell.status_of_job() == 0


def test_a_command_that_asked_for_input_in_the_background_gets_it_after_fg(shell, tmp_path):
    shell.run("ready()\nprint(int(input()) * 7)", line="{} &")
    shell.expect(r"ready (\d+)\s")
    wait_until(lambda: psutil.Process(int(shell.match[1])).status() == "stopped")
    shell.sendline("fg")
    shell.sendline("600001")
    shell.expect("4200007")


@pytest.mark.slow
@pytest.mark.parametrize("line", ["{}", 'sh -c "{}; exit \\$?"'], ids=["directly", "from a script"])
def test_ctrl_c_reaches_the_command_exactly_once_and_ends_the_tree(shell, tmp_path, line):
    shell.run(
        "signal.signal(signal.SIGINT, lambda *_: print('got INT'))\n"
        "subprocess.Popen(['sleep', '999'], start_new_session=True)\nready()\nforever()",
        "--grace=0.5",
        line=line,
    )
    shell.expect(r"ready \d+")
    shell.sendintr()
    shell.expect("devrun: interrupted after")
    assert shell.before.count("got INT") == 1
    assert last_record(tmp_path)["exit_code"] == 130
    wait_until(lambda: len(processes_in(tmp_path)) == 1)


@pytest.mark.slow
def test_ctrl_z_and_fg_are_neither_a_hang_nor_a_timeout(shell, tmp_path):
    source = (
        "from devrun.wire.events import device_wait\nwith device_wait('read'):\n    ready()\n    wait_for_file('go')"
    )
    shell.run(source, "--stall=3", "-t4")
    shell.expect(r"ready \d+")
    shell.sendcontrol("z")
    shell.expect("Stopped")
    shell.expect("PROMPT> ")
    shell.sendline("sleep 4.2; touch go; fg")
    assert shell.status_of_job() == 0


@pytest.mark.slow
def test_a_command_that_takes_the_terminal_cannot_stop_the_watchdog(shell):
    source = """
import termios, tty
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
modes = termios.tcgetattr(0)
modes[3] |= termios.TOSTOP
termios.tcsetattr(0, termios.TCSANOW, modes)
theirs = os.getpgrp()
os.setpgid(0, 0)
os.tcsetpgrp(0, os.getpid())
os.killpg(theirs, signal.SIGTTIN)
ready()
forever()
"""
    shell.run(source, "-t3")
    shell.expect(r"ready \d+")
    assert shell.status_of_job() == 124


@pytest.mark.slow
def test_a_command_stopped_for_changing_terminal_modes_is_still_ended(shell):
    shell.run("import tty\nos.setpgid(0, 0)\ntty.setraw(0)", "-t1")
    assert shell.status_of_job() == 124


def test_a_killed_command_does_not_leave_the_terminal_raw(shell):
    shell.run("import tty\ntty.setraw(0)\nos.kill(os.getpid(), 9)", line="{}; stty -a")
    shell.expect(r"(-?)icanon")
    assert shell.match[1] == ""
