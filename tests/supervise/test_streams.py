"""stdin, stdout and stderr pass through, apart and unchanged."""

import os
import random
import subprocess
import sys

import psutil
import pytest

from devrun.results.output_log import HEAD_BYTES, TAIL_BYTES
from support import DEVRUN, devrun, finish, last_record, start, wait_until
from support.scripts import python


def verdict(folder):
    return (folder / "logs/latest/run.json").exists() and last_record(folder)["verdict"]


def test_any_bytes_pass_from_stdin_to_stdout_unchanged(tmp_path):
    data = random.Random(0).randbytes(5_000_000)
    result = devrun("--", "cat", cwd=tmp_path, input=data, text=False)
    assert result.stdout == data
    assert (tmp_path / "logs/latest/output.log").read_bytes() == data


def test_the_streams_stay_apart_and_devruns_words_go_to_stderr(tmp_path):
    result = devrun("--", "sh", "-c", "printf out; printf err >&2", cwd=tmp_path)
    assert result.stdout == "out"
    assert [line for line in result.stderr.splitlines() if not line.startswith("devrun: ")] == ["err"]


def test_a_prompt_without_a_newline_arrives_at_once(tmp_path):
    process = start("--", *python("input('name? ')"), cwd=tmp_path, stdin=-1)
    assert process.stdout.read(6) == "name? "
    assert finish(process, "x\n").returncode == 0


def test_a_slow_reader_loses_nothing_and_does_not_keep_the_run_open(tmp_path):
    process = start("--", "head", "-c", 1_500_000, "/dev/zero", cwd=tmp_path)
    wait_until(lambda: verdict(tmp_path) == "pass")
    assert len(finish(process).stdout) == 1_500_000


@pytest.mark.slow
def test_a_reader_that_never_reads_does_not_stop_the_clock_or_fill_the_memory(tmp_path):
    process = start("-t", 1, "--", "yes", cwd=tmp_path)
    wait_until(lambda: verdict(tmp_path) == "timeout")
    assert psutil.Process(process.pid).memory_info().rss < 60e6
    assert finish(process).returncode == 124


@pytest.mark.parametrize(("command", "status"), [(["yes"], 141), (python("while True: print('y')"), 1)])
def test_a_command_whose_reader_has_gone_ends_as_it_would_without_devrun(tmp_path, command, status):
    process = start("--", *command, cwd=tmp_path)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait() == status


@pytest.mark.slow
def test_a_closed_reader_neither_stops_the_clock_nor_ends_a_command_that_ignores_it(tmp_path):
    script = "trap '' PIPE; while :; do echo y; sleep 0.01; done"
    process = start("-t", 1, "--", "sh", "-c", script, cwd=tmp_path)
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 124


def test_a_failed_row_counts_though_its_reader_has_gone(tmp_path):
    script = """trap '' PIPE; read go; for n in 1 2 3; do echo '{"case": "a", "status": "fail"}'; done; true"""
    process = start("--", "sh", "-c", script, cwd=tmp_path, stdin=-1)
    process.stdout.close()
    process.stdin.close()
    assert process.wait() == 1


def test_output_lost_to_a_full_disk_is_no_success(tmp_path):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = devrun("--", "echo", "rows", cwd=tmp_path, stdout=full)
    assert (result.returncode, "No space left" in result.stderr) == (125, True)
    assert (tmp_path / "logs/latest/output.log").read_text() == "rows\n"


def test_a_signal_after_a_pass_still_ends_a_repeat(tmp_path):
    process = start("--repeat", 2, "--", "head", "-c", 1_000_000, "/dev/zero", cwd=tmp_path)
    wait_until(lambda: verdict(tmp_path) == "pass")
    process.terminate()
    assert finish(process).returncode == 143
    assert len(list((tmp_path / "logs/runs").iterdir())) == 1


def test_a_filter_that_outlives_its_script_may_finish(tmp_path):
    patient = "from devrun.protocol import command; command._LEFTOVER_WAIT_S = 99; import devrun.__main__"
    command = [sys.executable, "-c", patient, "--", "bash", "-c", "exec > >(sleep 0.3; cat); echo last"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "last\n"


def test_a_non_blocking_stdout_loses_nothing(tmp_path):
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    process = start("--", "head", "-c", 3_000_000, "/dev/zero", cwd=tmp_path, stdout=write_end)
    os.close(write_end)
    with os.fdopen(read_end, "rb") as reader:
        assert len(reader.read()) == 3_000_000
    assert finish(process).returncode == 0


def test_closed_standard_streams_are_no_error(tmp_path):
    assert subprocess.call(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *DEVRUN, "--", "echo", "x"], cwd=tmp_path) == 0
    assert (tmp_path / "logs/latest/output.log").read_text() == "x\n"


def test_other_inherited_descriptors_reach_the_command(tmp_path):
    command = ["bash", "-c", '"$@" <(echo substituted)', "bash", *DEVRUN, "--", "cat"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "substituted\n"


def test_the_command_starts_with_default_signals(tmp_path):
    result = devrun("--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status", cwd=tmp_path)
    assert [int(line.split()[1], 16) & 0x7FFFFFFE for line in result.stdout.splitlines()] == [0, 0]


def test_a_huge_log_keeps_its_head_and_its_tail(tmp_path):
    script = "echo first; head -c 100000000 /dev/zero; echo last"
    devrun("--", "sh", "-c", script, cwd=tmp_path, stdout=subprocess.DEVNULL)
    log = (tmp_path / "logs/latest/output.log").read_bytes()
    assert log.startswith(b"first\n")
    assert log.endswith(b"last\n")
    assert HEAD_BYTES + TAIL_BYTES <= len(log) < HEAD_BYTES + TAIL_BYTES + 3_000_000
    left_out = int(log.partition(b"[devrun: ")[2].split()[0])
    assert log.count(b"\0") + left_out == 100_000_000
