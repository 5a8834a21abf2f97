import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.errors import UserError
from devrun.gate.judge import judge
from devrun.results.accepted import Acceptance, add_accepted, read_accepted
from devrun.results.history import load_baseline, record_night
from devrun.results.origin import Origin
from devrun.results.rows import read_rows
from support.gating import found, night, row, write_rows, write_run

ROWS = [row(1.0), row(2.0, case="b")]
LINES = "".join(json.dumps(each) + "\n" for each in ROWS)


def read_text(tmp_path, text):
    (tmp_path / "rows.jsonl").write_bytes(text.encode())
    return read_rows(tmp_path / "rows.jsonl")


def times_in(baseline):
    return [each.rows[0]["ms_kernel"] for each in baseline.nights]


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.strip(),
        LINES.replace("\n", "\r"),
        "\ufeff" + LINES.replace("\n", "\r\n"),
        "\n" + LINES.replace("\n", "\n \n"),
        LINES + "ALL OK\n",
        LINES.replace("{", "2027-01-02T03:04:05Z \x1b[32m{").replace("}", "}\x1b[0m"),
        LINES.replace("{", "[job 1] {"),
        json.dumps(ROWS),
        "\ufeff" + json.dumps(ROWS, indent=1).replace("\n", "\r\n"),
    ],
)
def test_rows_read_the_same_however_they_were_saved(tmp_path, text):
    result = read_text(tmp_path, text)
    assert (result.rows, list(result.damage)) == (ROWS, [])


@pytest.mark.parametrize("kept", range(1, len(LINES) // 2 - 1, 4))
def test_a_cut_off_last_line_is_named_and_loses_no_other_row(tmp_path, kept):
    result = read_text(tmp_path, LINES + LINES[:kept])
    assert result.rows == ROWS
    assert [each.message for each in result.damage] == [f"{tmp_path}/rows.jsonl: the last line (3) is cut off"]


def test_a_broken_line_among_the_results_fails_the_gate(tmp_path):
    tonight = read_text(tmp_path, '{"case": "c", "status": "fa\n' + LINES)
    judgement = judge(tonight, load_baseline(write_rows(tmp_path / "old.jsonl", *ROWS)))
    assert found(judgement) == [("bad_run", None, None)]
    assert judgement.compared == 2


def test_output_that_ends_in_failed_does_not_pass(tmp_path):
    assert read_text(tmp_path, LINES + "FAILED\n").origin.ended_badly


@pytest.mark.parametrize(
    "text", ["hello", "[1, 2]", json.dumps(ROWS, indent=1)[:-9], json.dumps(ROWS)[:-1], "[" * 10**5]
)
def test_a_file_that_is_not_rows_is_an_error_that_names_it(tmp_path, text):
    with pytest.raises(UserError, match=r"rows\.jsonl"):
        read_text(tmp_path, text)


def test_rows_in_utf16_are_refused_with_the_cure(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS), encoding="utf-16")
    with pytest.raises(UserError, match=r"rows\.json: .*save it as UTF-8"):
        read_rows(tmp_path / "rows.json")


@settings(max_examples=100)
@given(st.integers(0, len(LINES)), st.integers(0, 9), st.binary(max_size=4))
def test_damage_to_one_line_leaves_the_others(tmp_path_factory, where, removed, added):
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    good = LINES.encode()
    path.write_bytes(good + good[:where] + added + good[where + removed :] + b"\n" + good)
    rows = read_rows(path).rows
    assert rows[:2] == rows[-2:] == ROWS


def test_a_run_folder_supplies_what_its_rows_leave_out(tmp_path):
    cards = [{"board": "n150", "firmware": "18.1"}]
    folder = write_run(tmp_path / "r1", *ROWS, target="card", watcher=True, cards=cards, commit="abc", planned=["z"])
    for path in (folder, folder / "results.jsonl"):
        result = read_rows(path)
        assert result.origin == Origin("r1", None, "abc", "card", "n150", True, "pass", None, {"firmware": "18.1"})
        assert result.planned == [(None, "z")]


def test_files_are_ordered_by_name_with_numbers_as_numbers(tmp_path):
    for number in (10, 9, 100, 1):
        write_rows(tmp_path / f"night{number}.jsonl", row(number))
    assert times_in(load_baseline(tmp_path)) == [1, 9, 10, 100]


def test_runs_are_ordered_by_their_start_and_counted_once(tmp_path):
    write_run(tmp_path / "runs/a", row(2), started="2027-01-01T23:00:00Z")
    write_run(tmp_path / "runs/b", row(1), started="2027-01-02T00:00:00+02:00")
    (tmp_path / "runs/link").symlink_to("a")
    assert times_in(load_baseline(tmp_path / "runs")) == times_in(load_baseline(tmp_path)) == [1, 2]


def test_results_are_never_their_own_baseline(tmp_path):
    history = tmp_path / "history"
    inside, outside = write_rows(history / "x.jsonl", row(1)), write_rows(tmp_path / "x.jsonl", row(2))
    run = write_run(tmp_path / "run", row(3), started="2027-01-01T00:00:00Z")
    shutil.copytree(run, history / "copy")
    for path in (outside, run):
        record_night(history, read_rows(path))
    assert sorted(times_in(load_baseline(history))) == [1, 2, 3]
    for ms, path in enumerate((inside, outside, run), 1):
        assert ms not in times_in(load_baseline(history, read_rows(path)))
    assert times_in(load_baseline(inside, read_rows(inside))) == []


def test_an_old_night_is_judged_against_what_came_before_it(tmp_path):
    nights = [night(float(day), day, started=f"2027-01-0{day}T00:00:00Z") for day in (1, 2, 3)]
    for each in nights:
        record_night(tmp_path, each)
    assert times_in(load_baseline(tmp_path, nights[1])) == [1]


def test_a_night_recorded_under_a_clock_that_ran_ahead_does_not_stay_the_newest(tmp_path):
    for ms, year in enumerate((2001, 2999, 2002, 2003), 1):
        record_night(tmp_path, night(float(ms), ms, started=f"{year}-01-01T00:00:00Z"))
    record_night(tmp_path, night(3.0, 3, started="2002-01-01T00:00:00Z"))
    assert times_in(load_baseline(tmp_path)) == [1, 2, 3, 4]


def test_keys_of_a_later_release_are_ignored_and_kept(tmp_path):
    write_rows(tmp_path / "1.jsonl", {"devrun_night": {"schema": 1, "name": "n", "weather": "fine"}}, row())
    write_rows(tmp_path / "accepted.json", {"schema": 1, "accepted": [{"case": "a", "reason": "r", "ticket": 7}]})
    add_accepted(tmp_path, [Acceptance("b", "intended")])
    baseline = load_baseline(tmp_path)
    assert (times_in(baseline), [entry.case for entry in baseline.accepted]) == ([1], ["a", "b"])
    assert '"ticket": 7' in (tmp_path / "accepted.json").read_text()


def test_a_night_recorded_again_counts_once_and_keeps_every_sample(tmp_path):
    whole = [row(samples={"ms_kernel": [1.0, 1.1, 1.2]}), row(case="b")]
    for rows in (whole[:1], whole):
        record_night(tmp_path, night(rows, 1, started="2027-01-01T00:00:00Z", target="card"))
    (recorded,) = load_baseline(tmp_path).nights
    assert (recorded.rows, recorded.origin.commit, recorded.origin.target) == (whole, "commit1", "card")


def test_shards_can_record_and_accept_at_once(tmp_path):
    def shard(number):
        record_night(tmp_path / "new", night(float(number), number, started="2027-01-01T00:00:00Z"))
        add_accepted(tmp_path / "new", [Acceptance(str(number), "intended")])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(shard, range(1, 17)))
    baseline = load_baseline(tmp_path / "new")
    assert (times_in(baseline), len(baseline.accepted)) == (list(range(1, 17)), 16)


@pytest.mark.parametrize("content", [b"", b"\xff\x00garbage", b'[{"case": "a"', '[\n{"a": 1}\n]'.encode("utf-16")])
def test_a_damaged_night_is_named_and_the_rest_is_used(tmp_path, content):
    write_rows(tmp_path / "1.jsonl", row())
    (tmp_path / "2.json").write_bytes(content)
    judgement = judge(night(2.0), load_baseline(tmp_path))
    assert judgement.verdict == "regressed"
    assert ["2.json" in message for message in judgement.damaged] == [True]


@pytest.mark.parametrize(
    ("name", "content"), [("1.jsonl", {"devrun_night": {"schema": 2}}), ("accepted.json", {"schema": 2})]
)
def test_a_newer_format_is_refused(tmp_path, name, content):
    write_rows(tmp_path / name, content)
    with pytest.raises(UserError, match="upgrade devrun"):
        load_baseline(tmp_path)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"vaule": 1}, "did you mean 'value'"),
        ({"value": "1"}, r"got `str` - at `\$.value`"),
        ({"case": None}, "with a 'case'"),
        ({"value": float("inf")}, "entry 1: its value is inf"),
        ({"value": float("nan")}, "entry 1: its value is nan"),
    ],
)
def test_a_slip_in_the_accepted_file_is_an_error(tmp_path, entry, message):
    write_rows(tmp_path / "accepted.json", {"schema": 1, "accepted": [{"case": "a", "reason": "r", **entry}]})
    with pytest.raises(UserError, match=message):
        read_accepted(tmp_path)


def test_reading_results_and_history_needs_no_numpy():
    code = "import sys, devrun.results.history, devrun.report.gate; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
