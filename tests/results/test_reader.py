import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.results import reader
from devrun.results.reader import RowReader
from devrun.results.rows import read_rows
from devrun.wire.rows import status_of

GOOD = '{"case": "a", "ms_kernel": 1.0}\n'
FAILURES = [
    '{"case": "b", "status": "fail"}',
    '[INFO] {"case": "b", "status": "fail"} (took 3 s)',
    '[1,0]<stdout>:{"case": "b", "status": "FAILED"}',
    '{worker} {"n": 3, "status": "error"}',
    '{"case": "b", "status": "fail"},',
    '{"case": "b", "status": "fail",}',
    '{"case": "b", "status": "fail", "max_err_kernel": nan}',
    '{"case": "b", "max_err_kernel": NaN}',
    '{"case": "b", "mean_err_kernel": -inf}',
    '{"case": "b", "max_err_kernel": 1e999}',
    '{"case": "b", "out_equal": False}',
    '{"case": "b", "status": "pass", "checks": {"bound": {"status": "fail"}}}',
    '{"name": "b", "status": "failed"}',
    '[{"case": "c"}, {"case": "b", "status": "fail"}]',
    '{\n  "case": "b",\n  "shape": {\n    "h": 1\n  },\n  "status": "fail"\n}',
    '\x1b[1m{\x1b[0m\x1b[34m"case"\x1b[0m: "b", "status": "fail"}',
    '{"case": "b", "status": "fail", "ms_ker',
    '{"case": "b", "ms_ker2027-01-01 | info | Metal | a log line\nnel": 1}',
    '{"case": "b", "ms_kernel": one}',
    "FAILED",
    "\x1b[31mFAILED\x1b[0m\nscript done",
]


def read(data, size=1 << 16):
    each = RowReader()
    data = data.encode()
    rows = [row for start in range(0, len(data), size) for row in each.feed(data[start : start + size])]
    return rows + each.finish(), each


def fails_live(text, size=1 << 16):
    rows, each = read(text, size)
    lost = any(not row.is_cut_off for row in each.broken)
    return each.said_failed or lost or any(status_of(row).is_failure for row in rows)


def fails_stored(text, tmp_path):
    (tmp_path / "out").write_bytes(text.encode())
    found = read_rows(tmp_path / "out")
    lost = any(damage.hides_rows for damage in found.damage)
    return found.origin.ended_badly or lost or any(status_of(row).is_failure for row in found.rows)


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_is_never_lost_by_either_way_of_reading(tmp_path, failure):
    for end in ("", "\n", "\n" + GOOD):
        for line_end in ("\n", "\r\n"):
            text = (GOOD + failure + end).replace("\n", line_end)
            assert [fails_live(text), fails_live(text, size=1), fails_stored(text, tmp_path)] == [True] * 3


@pytest.mark.parametrize(
    "text",
    [
        "{'status': 'fail', 'n': 1}",
        '{"status": 200, "bytes": 17}',
        '{"status": "running", "step": 3}',
        '{"status": "error", "message": "retrying"}',
        '{"level": "error", "status": "error", "pid": 1}',
        'config {"batch": 32}',
        '{\n  "batch": 32\n}',
        '    row = {"case": name, "ms_kernel": took}',
        '+    {"case": name},',
        '{"settings": <Settings object>}',
        "tests/test_a.py::test_b FAILED",
        'int main() {\n  "text";\n',
    ],
)
def test_what_healthy_programs_print_is_no_row_and_no_failure(text):
    assert read(f"{GOOD}{text}\n{GOOD}")[0] == [json.loads(GOOD)] * 2
    assert not fails_live(f"{GOOD}{text}\n{GOOD}")


def test_failed_closes_only_a_script_that_prints_rows():
    assert not fails_live("FAILED\n")
    assert fails_live(f"[job] {GOOD}[job] FAILED\n")


ROWS = st.fixed_dictionaries({"case": st.text(max_size=8), "ms_x": st.floats(0, 9)})
DRESSINGS = ["{}\n", "{}\r\n", "\ufeff{}\n", "\x1b[32m{}\x1b[0m\n", "  {}\n\n", "50%\r{}\n", "[CI] {},\n"]
NOISE = st.sampled_from(["", "text\n", '{"cut": \n', "{}\n", "[1]\n", "{" * 9 + "\n"])


@given(
    st.lists(st.tuples(NOISE, st.sampled_from(DRESSINGS), ROWS, st.sampled_from([None, 2])), max_size=6),
    st.integers(1, 200),
)
def test_rows_are_found_however_the_output_is_dressed_and_cut(lines, size):
    data = "".join(
        noise + dressing.format(json.dumps(row, indent=indent if dressing[0] == "{" else None))
        for noise, dressing, row, indent in lines
    )
    assert read(data, size)[0] == [row for _, _, row, _ in lines]


@given(
    st.lists(st.sampled_from([*'{}[]",: \n\r\\', "case", "nan", "FAILED", "\x1b[0m", "\xff"]), max_size=40),
    st.integers(1, 9),
)
def test_no_text_breaks_the_reader_or_costs_the_next_row(pieces, size):
    assert read("".join(pieces) + "\n" + GOOD, size)[0][-1] == json.loads(GOOD)


@pytest.mark.slow
def test_a_row_past_the_limits_is_no_pass():
    for row in ("[" * 500 + "]" * 500, "[" * 100_000 + "]" * 100_000, json.dumps("x" * 3 * reader.MAX_ROW_BYTES)):
        assert fails_live(f'{{"case": {row}}}\n')


def test_a_failure_is_still_found_after_a_flood_of_rows(monkeypatch):
    monkeypatch.setattr(reader, "MAX_OBJECTS", 10)
    rows, each = read(GOOD * 50 + '{"case": "b", "status": "fail"}\n' * 50)
    assert (len(rows), rows[-1]["case"], each.overflowed) == (11, "b", True)
