"""Why a run ended is kept apart from how its command exited."""

import resource
import subprocess

import pytest

from devrun.errors import UserError
from devrun.results.folder import new_run_path, read_run
from devrun.results.origin import Origin
from support import devrun, finish, last_record, last_rows, start, wait_until
from support.scripts import await_ready, processes_in, python

HANG = 'eval "$TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"'


@pytest.mark.parametrize(
    ("command", "verdict", "status", "words"),
    [
        (["true"], "pass", 0, "pass"),
        (["sh", "-c", "exit 3"], "fail", 3, "status 3"),
        (["sh", "-c", "exit 124"], "fail", 124, "status 124"),
        (["sh", "-c", "exit 125"], "fail", 125, "status 125"),
        (["sh", "-c", "kill -SEGV $$"], "crash", 139, "SIGSEGV"),
        (["no-such-program"], "fail", 127, "could not start no-such-program"),
        (["/etc/passwd"], "fail", 126, "Permission denied"),
    ],
)
def test_verdict_and_exit_status(tmp_path, command, verdict, status, words):
    result = devrun("-t", 0, "--", *command, cwd=tmp_path)
    record = last_record(tmp_path)
    assert (record["verdict"], record["exit_code"], result.returncode) == (verdict, status, status)
    assert words in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("start", "words"),
    [("#!/bin/sh\r\n", "Windows line ends"), ("\ufeff#!/bin/sh\n", "byte-order mark"), ("#!/no/sh\n", "run: #!/no/sh")],
)
def test_a_script_that_cannot_start_because_of_its_first_line_says_so(tmp_path, start, words):
    (tmp_path / "job").write_bytes(start.encode())
    (tmp_path / "job").chmod(0o755)
    assert words in devrun("--", "./job", cwd=tmp_path).stderr


def test_a_timeout_stays_one_when_the_command_answers_term_with_success(tmp_path):
    result = devrun("-t", 0.3, "--", "sh", "-c", "trap 'exit 0' TERM; sleep 99 & wait", cwd=tmp_path)
    assert (result.returncode, last_record(tmp_path)["verdict"]) == (124, "timeout")


@pytest.mark.slow
def test_slow_clean_up_after_a_pass_does_not_become_a_timeout(tmp_path):
    script = "trap '' TERM; sleep 99 &"
    assert devrun("-t", 1.5, "--grace", 2, "--", "sh", "-c", script, cwd=tmp_path).returncode == 0


def test_the_first_and_last_lines_say_that_it_was_the_emulation(tmp_path):
    for command in ("true", "false"):
        first, *_, last = devrun("--", command, cwd=tmp_path).stderr.splitlines()
        assert "emu" in first
        assert "emu" in last
        assert "nothing ran on hardware" in last


def test_the_record_says_running_until_the_end(tmp_path):
    process = start("--", *python("ready(); input()"), cwd=tmp_path, stdin=-1)
    await_ready(process)
    assert last_record(tmp_path)["verdict"] == "running"
    finish(process, "\n")
    record = last_record(tmp_path)
    assert {"schema", "command", "target", "duration_s", "findings", "cards", "load", "versions", "commit"} <= set(
        record
    )
    assert (tmp_path / "logs/latest").readlink().as_posix() == f"runs/{record['id']}"


def test_runs_that_start_in_the_same_second_keep_their_order(tmp_path, monkeypatch):
    names = []
    for millisecond, random_bytes in [(5, b"\x99\x99\x99"), (40, b"\x12\x3a\xbc"), (900, b"\xab\xcd\xef")]:
        with monkeypatch.context() as patch:
            patch.setattr("time.time", lambda now=1e9 + millisecond / 1000: now)
            patch.setattr("os.urandom", lambda _, fixed=random_bytes: fixed)
            names.append(new_run_path(tmp_path).name)
    assert sorted(names) == names
    assert sorted(names, key=lambda name: Origin(name, "2001-09-09T01:46:40Z").order) == names


def test_a_record_from_a_newer_devrun_is_refused_by_name(tmp_path):
    (tmp_path / "run.json").write_text('{"schema": 99}')
    with pytest.raises(UserError, match=r"run\.json: schema 99 .* upgrade devrun"):
        read_run(tmp_path)


def test_repeat_stops_at_the_first_bad_run_and_says_which(tmp_path):
    result = devrun("--repeat", 9, "--", "sh", "-c", "echo >>count; [ $(wc -l <count) -lt 3 ]", cwd=tmp_path)
    assert result.returncode == 1
    assert "run 3 of 9: fail" in result.stderr
    assert len(list((tmp_path / "logs/runs").iterdir())) == 3


def test_an_unwritable_log_folder_stops_neither_the_watchdog_nor_the_clean_up(tmp_path):
    (tmp_path / "logs").write_text("a file")
    result = devrun("--", "sh", "-c", f"echo through; setsid sleep 99 & {HANG}", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (124, "through\n")
    assert result.stderr.count("cannot write the run folder") == 1
    assert processes_in(tmp_path) == []


def test_a_disk_that_fills_during_the_run_stops_neither_the_watchdog_nor_the_output(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    script = "head -c 300000 /dev/zero; " + HANG
    result = devrun("--", "sh", "-c", script, cwd=tmp_path, preexec_fn=small_disk)
    assert (result.returncode, len(result.stdout)) == (124, 300_000)
    assert last_record(tmp_path)["verdict"] == "hang"


def test_a_command_that_removes_its_working_folder_still_gets_its_verdict(tmp_path):
    (tmp_path / "work").mkdir()
    result = devrun("--log-dir", tmp_path / "logs", "--", "sh", "-c", f"rmdir ../work; {HANG}", cwd=tmp_path / "work")
    assert (result.returncode, last_record(tmp_path)["verdict"]) == (124, "hang")


def test_a_cache_folder_that_cannot_be_written_does_not_stop_the_watchdog(tmp_path):
    slot = tmp_path / "cache/devrun/workspaces/emu/0"
    slot.mkdir(parents=True)
    (slot / "launch").write_text("a file")
    assert devrun("--", "sh", "-c", HANG, cwd=tmp_path, env={"XDG_CACHE_HOME": tmp_path / "cache"}).returncode == 124


def test_a_latest_link_that_cannot_be_replaced_costs_the_run_folder_nothing(tmp_path):
    (tmp_path / "logs/latest/occupied").mkdir(parents=True)
    result = devrun("--", "true", cwd=tmp_path)
    assert "cannot be pointed to this run" in result.stderr
    assert "run folder: logs/runs/" in result.stderr
    assert sorted(path.name for path in (tmp_path / "logs").iterdir()) == [".gitignore", "latest", "runs"]


def test_repeat_leaks_no_descriptors(tmp_path):
    counts = devrun("--repeat", 12, "--", "sh", "-c", "ls /proc/$DEVRUN_SUPERVISOR/fd | wc -l", cwd=tmp_path).stdout
    first, *later = map(int, counts.split())
    assert min(later[-4:]) <= first + 3


def test_rows_of_any_script_are_on_disk_as_they_are_printed(tmp_path):
    command = python("""
        print('{"kind": "a", "ms_kernel": NaN}')
        print('{"level": "info", "msg": "not a row", "pid": 1}')
        print('{"ms_on": "stderr"}', file=sys.stderr)
        ready()
        input()
        print('{"case": "unfinished line"}', end="")
    """)
    process = start("--", *command, cwd=tmp_path, stdin=-1)
    await_ready(process)
    assert wait_until(lambda: last_rows(tmp_path)) == [
        {"kind": "a", "ms_kernel": None, "not_finite": {"ms_kernel": "NaN"}}
    ]
    finish(process, "\n")
    assert last_rows(tmp_path)[1:] == [{"case": "unfinished line"}]


def test_the_commit_and_the_uncommitted_diff_are_kept(tmp_path):
    (tmp_path / "kernel.cpp").write_text("old\n")
    git = "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm t; git rev-parse HEAD"
    commit = subprocess.check_output(git, shell=True, cwd=tmp_path, text=True).strip()
    (tmp_path / "kernel.cpp").write_text("new\n")
    devrun("--", "sh", "-c", "kill -ABRT $$", cwd=tmp_path)
    assert last_record(tmp_path)["commit"] == commit
    assert "+new" in (tmp_path / "logs/latest/evidence/uncommitted.diff").read_text()
