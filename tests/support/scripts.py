"""Small Python programs as commands, and ways to follow them."""

import sys
import textwrap

import psutil

PRELUDE = """
import os, signal, subprocess, sys, time
def ready(*more):
    print("ready", os.getpid(), *more, flush=True)
def forever():
    while True:
        time.sleep(1000)
def wait_for_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""


def python(source):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(source)]


def read_until(stream, text):
    """The first line that holds `text`."""
    for line in iter(stream.readline, ""):
        if text in line:
            return line
    raise AssertionError(f"the stream ended before {text!r}")


def await_ready(process):
    """The process ids on the command's next `ready` line."""
    return [int(word) for word in read_until(process.stdout, "ready").split()[1:]]


def processes_in(folder):
    """The living processes that work in this folder, which is one test's own."""
    found = psutil.process_iter(["cwd", "status", "cmdline"])
    return [p.info["cmdline"] for p in found if p.info["cwd"] == str(folder) and p.info["status"] != "zombie"]
