"""Running devrun as its users do: as a real process."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
DEVRUN = [sys.executable, "-I", "-m", "devrun"]
PATIENCE_S = 120


def start(*arguments, cwd, env=None, **popen):
    """Start devrun in a session of its own. `env` adds to the environment; logs go under `cwd`."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environ = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    command = [*DEVRUN, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, env=environ, start_new_session=True, **{**streams, **popen})


def finish(process, input=None, timeout=None):
    try:
        stdout, stderr = process.communicate(input, timeout=timeout)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def devrun(*arguments, cwd, env=None, input=None, timeout=None, **popen):
    """Run devrun to its end."""
    if input is not None:
        popen["stdin"] = subprocess.PIPE
    return finish(start(*arguments, cwd=cwd, env=env, **popen), input, timeout)


def last_record(cwd):
    return json.loads((Path(cwd) / "logs/latest/run.json").read_text())


def last_rows(cwd):
    return [json.loads(line) for line in (Path(cwd) / "logs/latest/results.jsonl").read_text().splitlines()]


def wait_until(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited condition never came"
        time.sleep(0.01)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
