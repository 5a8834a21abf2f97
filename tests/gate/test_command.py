import json
import shlex
from pathlib import Path

import pytest

from devrun.cli.main import main
from support.gating import row, write_rows, write_run


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    """Runs `devrun gate tonight.jsonl --baseline history` on some rows, after three nights of cases a and b."""
    monkeypatch.chdir(tmp_path)
    for number in range(3):
        write_rows(tmp_path / f"history/{number}.jsonl", row(ms_grid=1), row(case="b", c=32))

    def run(rows, *words, results="tonight.jsonl", baseline="history"):
        write_rows(tmp_path / "tonight.jsonl", *rows)
        status = main(["gate", results, "--baseline", baseline, *words])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words else out + err

    return run


SAME = [row(ms_grid=1), row(case="b", c=32)]
SLOW = [row(2, ms_grid=2), row(2, case="b", c=32)]
ACCEPT = ("--accept", "--reason", "higher fidelity")


def test_the_exit_status_follows_the_verdict(gate):
    outcomes = [gate(SAME, "--json"), gate(SLOW, "--json"), gate(SAME, "--json", baseline="nowhere")]
    assert [(status, out["verdict"]) for status, out in outcomes] == [(0, "pass"), (1, "regressed"), (2, "no_baseline")]


def test_a_suspect_exits_3_and_is_settled_as_its_message_says(gate):
    for number in range(30):
        write_rows(Path(f"spiky/{number}.jsonl"), row(1.5 if number % 10 == 5 else 1))
    status, out = gate([row(1.5)], "--json", baseline="spiky")
    assert (status, out["verdict"], out["findings"]) == (3, "suspect", [])
    assert out["suspects"][0].keys() == gate(SLOW, "--json")[1]["findings"][0].keys()
    text = gate([row(1.5)], "--record", baseline="spiky")[1]
    assert text.startswith("suspect: 1 suspect;") and "a ms_kernel: 1 -> 1.5" in text and "--record" in text
    assert [gate([row(ms)], baseline="spiky")[0] for ms in (1.51, 1.01)] == [1, 0]


def test_a_finding_in_json_has_the_case_metric_kind_and_parameters(gate):
    (finding,) = gate(SLOW, "--json", "--case", "b")[1]["findings"]
    expected = {"case": "b", "metric": "ms_kernel", "kind": "slower", "params": {"c": 32}, "value": 2, "baseline": 1}
    assert expected.items() <= finding.items()


def test_a_red_night_accepted_is_green_and_the_reason_is_kept(gate):
    assert gate(SLOW, *ACCEPT)[0] == 0
    assert gate(SLOW)[0] == 0
    entry = json.loads(Path("history/accepted.json").read_text())["accepted"][0]
    assert {"reason": "higher fidelity", "previous": 1, "value": 2}.items() <= entry.items()


def test_accepting_can_be_narrowed(gate):
    gate(SLOW, *ACCEPT, "--case", "a", "--metric", "ms_k*")
    left = [(each["case"], each["metric"]) for each in gate(SLOW, "--json")[1]["findings"]]
    assert left == [("a", "ms_grid"), ("b", "ms_kernel")]


def test_a_failed_case_cannot_be_accepted_but_its_neighbour_can(gate):
    rows = [SLOW[0], row(case="b", eager_equal=False)]
    status, text = gate(rows, *ACCEPT)
    assert (status, Path("history/accepted.json").exists()) == (2, False)
    assert "b eager_equal" in text
    assert gate(rows, *ACCEPT, "--case", "a")[0] == 0


def test_accepting_starts_a_baseline(gate):
    assert gate(SAME, *ACCEPT, baseline="fresh")[0] == 0
    assert [gate(rows, baseline="fresh")[0] for rows in (SAME, SLOW, SAME[:1])] == [0, 1, 1]


def test_recording_builds_a_history(gate):
    nights = (SAME, SAME, SLOW, SLOW, SLOW, SAME)
    assert [gate(rows, "--record", baseline="fresh")[0] for rows in nights] == [2, 0, 1, 1, 1, 0]


def test_a_recorded_night_that_only_the_gate_turned_red_passes_once_accepted(gate):
    write_run(Path("run"), *SLOW, verdict="fail", verdict_before_gate="pass", started="2027-01-01T00:00:00Z")
    statuses = [gate([], *words, results="run")[0] for words in (["--record"], ACCEPT, [])]
    assert statuses == [1, 0, 0]


@pytest.mark.parametrize("record", [{"probe": "p"}, {"elsewhere": {"q": None}}, {"elsewhere": {"q": ["a"]}}])
def test_one_probe_or_shard_misses_only_its_own_cases(gate, record):
    write_rows(Path("nightly/1.jsonl"), row(probe="p"), row(probe="p", case="b"), row(probe="q"))
    write_run(Path("run"), row(probe="p"), **record)
    out = gate([], "--json", results="run", baseline="nightly")[1]
    assert [(each["probe"], each["case"]) for each in out["findings"]] == [("p", "b")]
    assert "other probes or shards" in out["notes"][-1]


def test_the_printed_command_accepts_the_change(gate):
    Path("history").rename("old nights")
    words = shlex.split(gate(SLOW, baseline="old nights")[1].splitlines()[-1].partition(": ")[2])
    assert main(words[1:]) == 0
    assert gate(SLOW, baseline="old nights")[0] == 0


def test_absurd_nesting_is_an_error_and_no_traceback(gate):
    Path("deep.jsonl").write_text('{"k":' + "[" * 1000 + "]" * 1000 + "}")
    status, text = gate([], results="deep.jsonl")
    assert (status, "nested" in text) == (2, True)


def test_rules_come_from_pyproject_and_flags_win(gate):
    Path("pyproject.toml").write_text('[tool.devrun.gate]\nthreshold = 150\nignore = ["ms_grid"]')
    assert gate(SLOW)[0] == 0
    assert len(gate(SLOW, "--threshold", "5%", "--json")[1]["findings"]) == 2
    Path("pyproject.toml").write_text("[tool.devrun.gate]\ntreshold = 1")
    assert "did you mean 'threshold'" in gate(SLOW)[1]


@pytest.mark.parametrize(
    ("words", "paths", "message"),
    [
        ([], {"results": "absent.json"}, "absent.json: No such file"),
        ([], {"results": "history"}, "not a run folder"),
        (["--accept"], {}, "needs --reason"),
        (["--accept", "--reason", " "], {}, "reason is empty"),
        (["--metric", "x"], {}, "go with --accept"),
        (ACCEPT, {"baseline": "history/0.jsonl"}, "is a file"),
        ([*ACCEPT, "--metric", "ms_kernal"], {}, "did you mean 'ms_kernel'"),
        (["--case", "bb"], {}, "did you mean 'b'"),
        (["--threshold", "nan"], {}, "not a percentage"),
        (["--jsno"], {}, "did you mean '--json'"),
    ],
)
def test_errors_exit_2_and_name_the_cause(gate, words, paths, message):
    status, text = gate(SLOW, *words, **paths)
    assert status == 2
    assert message in text


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([row(2, ms_grid=1)], ["--case", "a"]),
        ([row(1.04, ms_grid=1), SAME[1]], ["--threshold", "1", "--ignore", "x"]),
        ([row(2, ms_grid=1), row(case="b", c=32, eager_equal=False)], []),
    ],
)
def test_the_printed_command_accepts_what_was_shown_and_nothing_else(gate, rows, words):
    command = shlex.split(gate(rows, *words)[1].splitlines()[-1])
    assert main(command[command.index("gate") :]) == 0
    entries = json.loads(Path("history/accepted.json").read_text())["accepted"]
    assert [(entry["case"], entry.get("metric")) for entry in entries] == [("a", "ms_kernel")]


def test_no_command_is_offered_that_would_be_refused(gate):
    write_run(Path("hung"), *SLOW, verdict="hang")
    assert "--accept" not in gate([], results="hung")[1]


def test_a_number_that_changes_and_is_no_metric_is_named(gate):
    write_rows(Path("history/3.jsonl"), row(ms_grid=1, latency=1.5), SAME[1])
    assert "not gated: latency" in gate([row(ms_grid=1, latency=9.5), SAME[1]])[1]


def test_a_baseline_run_of_a_newer_devrun_is_refused_and_not_called_damaged(gate):
    write_run(Path("history/new"), *SAME, schema=99)
    status, text = gate(SAME)
    assert (status, "upgrade devrun" in text, "Damaged" in text) == (2, True, False)
