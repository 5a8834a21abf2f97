"""The supervisor's side of --check-ops, with commands that only send its events."""

import pytest

from devrun.protocol.starts import Starts
from devrun.results.folder import RunFolder
from devrun.results.ops import OpCounts, OpDetails
from devrun.results.record import Run, Verdict
from devrun.results.secrets import Secrets
from support import devrun, last_record
from support.scripts import python

SENDER = """
from devrun.wire import events
def start(op):
    events.send(events.OpStarted(op, "x", ["model.py:1 in f"], None))
def op(name, answer):
    start(name)
    events.send(events.OpEnded(name, "model.py:1 in f", answer, "why", 0.5))
"""


def run(folder, body):
    done = devrun("--target", "emu", "--check-ops", "--", *python(SENDER + body), cwd=folder)
    return done, last_record(folder)


def test_a_wrong_op_gives_status_1_whatever_the_command_exits_with(tmp_path):
    done, record = run(tmp_path, "op('ttnn.exp', 'wrong'); sys.exit(3)")
    assert (done.returncode, record["findings"][0]["kind"]) == (1, "wrong_op")
    assert record["reason"] == "ttnn.exp gave a wrong result, and the command exited with status 3"


def test_a_pass_shows_what_was_not_judged(tmp_path):
    done, _ = run(tmp_path, "op('ttnn.exp', 'right'); op('ttnn.sort', 'not judged'); start('ttnn.topk')")
    assert done.returncode == 0
    assert "ops: 1 judged, all right" in done.stderr
    assert "ops: not judged: ttnn.sort (1): why" in done.stderr
    assert "ops: not judged: ttnn.topk (1): it never ended" in done.stderr
    assert "; 2 ops were not judged (run folder" in done.stderr.splitlines()[-1]


def test_the_ops_of_every_start_count(tmp_path):
    first = Run(verdict=Verdict.HANG, ops=OpCounts(2, {"a": 1}), op_details=OpDetails(0, {"g": 1}, {"a": "first"}))
    details = OpDetails(1, {"g": 1}, {"a": "later", "b": "why"})
    second = Run(verdict=Verdict.FAIL, ops=OpCounts(3, {"a": 1, "b": 1}), op_details=details)
    starts = Starts(RunFolder(tmp_path, print, Secrets({})), first)
    starts.add(second, tmp_path)
    assert starts.total.ops == OpCounts(5, {"a": 2, "b": 1})
    assert starts.total.op_details == OpDetails(1, {"g": 2}, {"a": "first", "b": "why"})


@pytest.mark.parametrize(("last", "named"), [("start('ttnn.sort')", ["ttnn.sort"]), ("pass", [])])
def test_a_crash_names_an_op_only_if_that_was_running(tmp_path, last, named):
    _, record = run(tmp_path, f"op('ttnn.exp', 'right'); {last}; os.kill(os.getpid(), signal.SIGKILL)")
    assert (record["verdict"], [finding["op"] for finding in record["findings"]]) == ("crash", named)


@pytest.mark.slow
def test_the_record_does_not_grow_with_the_number_of_ops(tmp_path):
    _, record = run(tmp_path, "for n in range(5000): op(f'ttnn.op{n % 20}', 'wrong')")
    assert (record["ops"]["judged"], record["op_details"]["wrong"], len(record["findings"])) == (5000, 5000, 5)
    assert len((tmp_path / "logs/latest/ops.jsonl").read_text().splitlines()) == 5000
