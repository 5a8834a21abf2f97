"""The chart of each op's error, and what is said of ops that were not judged."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.report.ops import MOST_MARKS, height, op_chart, ops_caveats
from devrun.report.run import summary
from devrun.results.ops import OpCounts, OpDetails, OpRecord, read_ops
from devrun.results.record import Run, Verdict
from devrun.wire import rows
from devrun.wire.ops import OpAnswer


@pytest.mark.slow
@given(st.integers(1, 5 * MOST_MARKS), st.data())
def test_a_long_run_keeps_its_order_and_its_wrong_op_in_a_bounded_chart(count, data):
    wrong = data.draw(st.integers(1, count))
    chart = op_chart(
        OpRecord(number, "ttnn.add", OpAnswer.WRONG if number == wrong else OpAnswer.RIGHT, share=number % 7 / 7)
        for number in range(1, count + 1)
    )
    assert len(chart.marks) == -(-count // chart.ops_per_mark) <= MOST_MARKS
    assert [(mark.record.number - 1) // chart.ops_per_mark for mark in chart.marks] == list(range(len(chart.marks)))
    assert [mark.record.number for mark in chart.marks if mark.kind == "wrong"] == [wrong]


def test_exact_and_infinite_errors_stay_in_the_picture():
    assert [height(share) for share in (0, 1, float("inf"))] == [100, 40, 0]


def test_a_line_that_was_cut_short_costs_only_itself(tmp_path):
    record = OpRecord(1, "ttnn.add", OpAnswer.RIGHT, share=0.5)
    (tmp_path / "ops.jsonl").write_text(f'[]\n{rows.dumps(record)}\n{{"number": 2, "op": "ttn')
    assert list(read_ops(tmp_path / "ops.jsonl")) == [record]


@pytest.mark.parametrize("recovery", [[], ["the card was reset first"]])
@pytest.mark.parametrize(("judged", "words"), [(0, True), (1, False)])
def test_the_last_line_of_a_pass_says_if_no_op_was_judged(recovery, judged, words):
    run = Run(target="card", verdict=Verdict.PASS, recovery=recovery, ops=OpCounts(judged), op_details=OpDetails())
    assert summary(run, None).splitlines()[-1].startswith("pass; no op was judged") == words


def test_an_entry_without_judged_ops_is_not_hidden_by_the_others():
    assert ops_caveats([("a", OpCounts(3)), ("a", OpCounts()), ("b", OpCounts())]) == ["No op was judged in b."]
    assert ops_caveats([("b", OpCounts())]) == ["No op was judged."]
