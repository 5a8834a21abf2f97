import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.errors import UserError
from devrun.gate.rules import Rules
from devrun.report.gate import render
from support.gating import accept, found, judged, night, row

UNNAMED = {
    "kind": "upk",
    "in": [64, 64],
    "max_cores": None,
    "eager_equal": True,
    "neq_host_model": 100,
    "n": 8388608,
    "max_err_kernel": 0.03,
    "mean_err_kernel": -1e-5,
    "ms_kernel": 0.4,
}
NAME = "in=[64,64] kind=upk max_cores=null n=8388608"


def test_no_history_is_a_verdict_of_its_own():
    judgement = judged([], 1.0)
    assert judgement.verdict == "no_baseline"
    assert [each.reason for each in judgement.not_gated] == ["no history"]


def test_rows_without_metrics_earn_a_pass_only_with_a_status():
    assert judged([{"case": "a"}], {"case": "a"}).verdict == "no_baseline"
    passed = {"case": "a", "status": "pass"}
    assert judged([], passed).verdict == "no_baseline"
    assert judged([passed], passed).verdict == "pass"


def test_a_status_that_passed_again_does_not_stand_in_for_metrics_that_were_not_compared():
    command = {"case": "command", "status": "pass"}
    past, tonight = ([command, {"case": "a", "seed": seed, "max_err_x": 1}] for seed in (1, 2))
    assert judged([past], tonight).verdict == "no_baseline"
    assert judged([past], past).verdict == "pass"


PASSES, SKIPS = {"case": "t", "status": "pass"}, {"case": "t", "status": "skipped", "error": "no device\nat all"}


@pytest.mark.parametrize("nights_skipped", [0, 30])
def test_a_case_that_turns_to_skipped_fails_until_accepted(nights_skipped):
    past, tonight = [[row(), PASSES]] + [[row(), SKIPS]] * nights_skipped, [row(), SKIPS]
    judgement = judged(past, tonight)
    assert found(judgement) == [("skipped", "t", None)]
    assert judgement.findings[0].message.endswith("skipped: no device")
    assert judgement.findings[0].last_good.name == "night0"
    accepted = accept(past, tonight)
    assert judged([*past, tonight], tonight, accepted).verdict == "pass"
    assert found(judged([*past, [row(), PASSES]], tonight, accepted)) == [("skipped", "t", None)]


def test_a_case_that_was_always_skipped_is_no_finding_and_earns_no_pass():
    judgement = judged([SKIPS], replace(night(SKIPS), planned=[(None, "t")]))
    assert (judgement.verdict, judgement.new_cases) == ("no_baseline", [])
    assert "1 skipped" in judgement.notes[0]
    assert judged([SKIPS], PASSES).verdict == "no_baseline"
    assert judged([[row(), SKIPS]], row()).verdict == "pass"


def test_the_numbers_of_a_skipped_row_are_neither_judged_nor_a_baseline():
    assert judged([row(0.1, status="skipped")], 5.0).verdict == "no_baseline"
    assert found(judged([1.0], row(9.0, status="skipped"))) == [("skipped", "a", None)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_skip_hides_no_failure(order):
    failed = {"case": "t", "status": "fail"}
    assert found(judged([PASSES], [failed, SKIPS][::order])) == [("failed", "t", None)]
    assert found(judged([failed], SKIPS)) == [("skipped", "t", None)]


def test_a_skip_on_another_card_type_is_not_a_move():
    past, tonight = [row(board="n150"), PASSES | {"board": "n150"}], [row(board="n150"), SKIPS | {"board": "n300"}]
    assert found(judged([past], tonight)) == [("skipped", "t", None)]


def test_a_row_without_a_name_is_known_by_its_parameters_in_any_order():
    tonight = dict(reversed({**UNNAMED, "ms_kernel": 0.5, "samples": {"ms_kernel": [0.5, 0.6]}}.items()))
    judgement = judged([UNNAMED], tonight)
    assert found(judgement) == [("slower", NAME, "ms_kernel")]
    assert judgement.findings[0].params == {"kind": "upk", "in": [64, 64], "max_cores": None, "n": 8388608}


def test_whole_numbers_mean_the_same_with_a_decimal_point():
    tonight = {**UNNAMED, "seed": 0.0, "in": [64.0, 64.0], "n": 8388608.0, "neq_host_model": 200.0}
    assert found(judged([{**UNNAMED, "seed": 0}], tonight)) == [("less_accurate", NAME, "neq_host_model")]


def test_a_case_may_move_to_another_card_type_but_not_off_the_card():
    past = [row(board="n150"), row(case="b", board="n150")]
    assert judged([past], [past[0], row(case="b", board="n300")]).verdict == "pass"
    assert found(judged([past], [past[0], row(case="b", target="emu")])) == [("missing_case", "b", None)]


def test_probes_may_use_the_same_case_name():
    past = [row(1, probe="p"), row(2, probe="q")]
    assert [each.probe for each in judged([past], [row(2, probe="p"), row(2, probe="q")]).findings] == ["p"]


@pytest.mark.parametrize(
    ("metric", "tolerated", "worse"),
    [("max_err_kernel", 0.033, 0.034), ("neq_host_model", 110, 111), ("mean_err_kernel", 0.003, -0.0031)],
)
def test_an_error_may_grow_by_the_tolerance(metric, tolerated, worse):
    assert judged([UNNAMED], {**UNNAMED, metric: tolerated}).verdict == "pass"
    assert found(judged([UNNAMED], {**UNNAMED, metric: worse})) == [("less_accurate", NAME, metric)]
    assert found(judged([UNNAMED] + [{**UNNAMED, metric: worse}] * 50, {**UNNAMED, metric: worse}))


def test_a_signed_mean_is_judged_against_the_size_of_the_errors():
    def errors(largest, mean):
        return {"case": "a", "seed": 0, "max_err_x": largest, "mean_err_x": mean}

    assert judged([errors(0.5, 1e-9)], errors(0.01, -2e-3)).verdict == "pass"
    assert found(judged([errors(0.5, 1e-9)], errors(0.5, -0.1))) == [("less_accurate", "a", "mean_err_x")]
    assert found(judged([row(mean_err_x=1e-5)], row(mean_err_x=-2e-5))) == [("less_accurate", "a", "mean_err_x")]


@pytest.mark.parametrize("pattern", ["gb", "bg", "gbb", "ggb", "bbbbg"])
@pytest.mark.parametrize(("seed", "bad"), [(0, 0.012), (0, 1.0), (None, 1.0)])
@pytest.mark.parametrize("nights", [5, 19, 80])
def test_an_error_that_comes_and_goes_is_a_finding(pattern, seed, bad, nights):
    past = [row(seed=seed, max_err_x=bad if letter == "b" else 0.01) for letter in (pattern * nights)[:nights]]
    assert found(judged(past, row(seed=seed, max_err_x=bad))) == [("less_accurate", "a", "max_err_x")]
    assert judged(past, row(seed=seed, max_err_x=0.01)).verdict == "pass"


@pytest.mark.parametrize(
    ("metric", "draw", "worse"),
    [
        ("max_err_x", lambda rng: abs(rng.standard_normal(1000)).max(), 8),
        ("max_err_x", lambda rng: rng.choice([2**-6, 2**-5]), 2**-3),
        ("mean_err_x", lambda rng: rng.standard_normal(), 10),
        ("neq_x", lambda rng: rng.poisson(2), 20),
    ],
)
def test_an_error_without_a_seed_may_have_noise(metric, draw, worse):
    rng = np.random.default_rng(0)
    *past, tonight = ([{"case": case, metric: float(draw(rng))} for case in range(200)] for _ in range(31))
    assert len(judged(past, tonight).findings) <= 2
    assert len(judged(past, [each | {metric: worse} for each in tonight]).findings) >= 190


def test_an_exact_result_must_stay_exact():
    assert found(judged([row(neq_x=0)] * 9, row(neq_x=1))) == [("less_accurate", "a", "neq_x")]
    assert judged([row(neq_x=0)] * 9, row(neq_x=0)).verdict == "pass"


def test_errors_are_compared_at_the_same_seed_and_times_at_any():
    past = [row(seed=0, max_err_x=1), row(seed=1, max_err_x=5)]
    assert found(judged(past, row(seed=0, max_err_x=5))) == [("less_accurate", "a", "max_err_x")]
    other = judged(past, row(2.0, seed=2, max_err_x=50))
    assert found(other) == [("slower", "a", "ms_kernel")]
    assert [each.reason for each in other.not_gated] == ["no history at this seed"]
    assert found(judged(past, row(seed=2))) == [("missing_metric", "a", "max_err_x")]


@pytest.mark.parametrize("status", ["fail", "error", "hang", "fault", "crash", "timeout", "not_run", "mismatch"])
@pytest.mark.parametrize("past", [[], [1.0]])
def test_a_case_that_did_not_pass_fails_with_or_without_history(status, past):
    assert found(judged(past, {"case": "a", "status": status})) == [("failed", "a", None)]


def test_a_false_flag_fails_with_no_baseline():
    assert found(judged([], row(trace_equal=False))) == [("failed", "a", "trace_equal")]


def test_a_lasting_failure_says_since_when():
    hung, other_shard = row(status="hang"), row(case="b")
    (finding,) = judged([1.0, other_shard, hung, hung], hung, only=lambda _, case: case == "a").findings
    assert (finding.since.name, finding.last_good.commit) == ("night2", "commit0")


@pytest.mark.parametrize("nights_gone", [0, 200])
def test_a_missing_case_fails_until_its_removal_is_accepted(nights_gone):
    past = [[row(), row(case="b")]] + [1.0] * nights_gone
    assert found(judged(past, 1.0)) == [("missing_case", "b", None)]
    accepted = accept(past, 1.0)
    assert judged(past, 1.0, accepted).verdict == "pass"
    assert found(judged([*past, [row(), row(case="b")]], 1.0, accepted)) == [("missing_case", "b", None)]


@pytest.mark.parametrize("metric", ["ms_kernel", "max_err_kernel", "eager_equal"])
@pytest.mark.parametrize("nights_gone", [0, 50])
def test_a_metric_that_went_missing_or_null_fails_until_accepted(metric, nights_gone):
    for tonight in ({**UNNAMED, metric: None}, {key: value for key, value in UNNAMED.items() if key != metric}):
        past = [UNNAMED] + [tonight] * nights_gone
        assert found(judged(past, tonight)) == [("missing_metric", NAME, metric)]
        assert judged(past, tonight, accept(past, tonight)).verdict == "pass"


def test_a_check_that_was_always_skipped_is_no_finding():
    assert judged([row(trace_equal=None)], row(trace_equal=None)).verdict == "pass"


@pytest.mark.parametrize("nights_changed", [0, 1, 50])
def test_a_case_whose_parameters_changed_is_not_a_silent_pass(nights_changed):
    past, smaller = [row(c=512)] + [row(0.5, c=256)] * nights_changed, row(0.5, c=256)
    assert found(judged(past, smaller)) == [("changed", "a", None)]
    accepted = accept(past, smaller)
    assert judged(past, smaller, accepted).verdict == "pass"
    assert found(judged(past, row(0.6, c=256), accepted)) == [("slower", "a", "ms_kernel")]


def test_a_key_that_differs_every_night_does_not_define_a_named_case():
    assert judged([row(took=1.5)], row(took=1.7)).verdict == "pass"
    assert judged([row(build=1), row(build=2)], row(build=3)).verdict == "pass"


def test_a_new_case_is_listed_apart():
    judgement = judged([1.0], [row(), row(case="b")])
    assert (judgement.verdict, [case.name for case in judgement.new_cases]) == ("pass", ["b"])


@pytest.mark.parametrize("other", [{"target": "sim"}, {"board": "p150"}, {"watcher": True}])
def test_another_target_card_type_or_watcher_setting_is_never_compared(other):
    usual = {"target": "card", "board": "n150", "watcher": False}
    for past in (row(0.1, **{**usual, **other}), night(0.1, **{**usual, **other})):
        judgement = judged([past], row(**usual))
        assert judgement.verdict == "no_baseline"
        assert "not compared" in judgement.notes[0]
        assert judged([past, row(**usual)], row(**usual)).verdict == "pass"


def test_bare_rows_serve_as_history_for_a_card_and_not_for_the_emulation():
    assert found(judged([1.0], night(2.0, target="card", board="n150"))) == [("slower", "a", "ms_kernel")]
    assert judged([row(max_err_x=1)], row(max_err_x=1, target="emu")).verdict == "no_baseline"


@pytest.mark.parametrize("target", ["emu", "sim", "dry"])
def test_times_without_a_card_are_reported_and_not_gated(target):
    judgement = judged([row(1, target=target, max_err_x=1)], row(9, target=target, max_err_x=1))
    assert (judgement.verdict, [each.value for each in judgement.not_gated]) == ("pass", [9])
    assert found(judged([row(target=target, max_err_x=1)], row(None, target=target, max_err_x=2)))[0][2] == "max_err_x"


@pytest.mark.parametrize(
    "bad",
    [row(0.1, status="fail"), row(0.1, eager_equal=False), night(0.1, verdict="hang"), 0, -1, row("0.1"), row(True)],
)
def test_failed_and_senseless_results_are_no_baseline(bad):
    assert judged([bad], 5.0).verdict == "no_baseline"
    assert judged([bad] * 5 + [5.0], 5.0).verdict == "pass"


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        *(("ms_x", value) for value in (0, -1.0, "1.0", "NaN", float("nan"), float("inf"), True, [1], 10**400)),
        *(("max_err_x", value) for value in (-1, "small", float("nan"))),
        *(("x_equal", value) for value in (0, "false", "true")),
    ],
)
def test_a_senseless_value_fails_with_or_without_history(metric, value):
    for past in ([], [row(ms_x=1, max_err_x=1, x_equal=True)]):
        tonight = {**row(ms_x=1, max_err_x=1, x_equal=True), metric: value}
        assert found(judged(past, tonight)) == [("invalid", "a", metric)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("bad", [row(2.0, max_err_x=1), row(max_err_x=2), row(status="hang")])
def test_a_good_duplicate_does_not_hide_a_bad_row(order, bad):
    good = row(max_err_x=1)
    assert len(judged([good], [good, bad][::order]).findings) == 1


def test_of_many_repeats_the_middle_time_counts():
    assert judged([1.0], [row(1.0), row(3.0), row(1.01)]).verdict == "pass"


def test_empty_results_never_pass():
    assert found(judged([], [])) == [("bad_run", None, None)]
    assert found(judged([1.0], [])) == [("bad_run", None, None), ("missing_case", "a", None)]


@pytest.mark.parametrize("verdict", ["running", "fail", "hang", "timeout", "interrupted", "crash", "fault"])
def test_good_rows_of_a_bad_run_neither_pass_nor_can_be_accepted(verdict):
    assert found(judged([1.0], night(1.0, verdict=verdict))) == [("bad_run", None, None)]
    with pytest.raises(UserError, match="nothing was accepted"):
        accept([1.0], night(2.0, verdict=verdict))


def test_a_planned_case_without_a_row_fails():
    assert found(judged([], replace(night(1.0), planned=[(None, "a"), (None, "b")]))) == [("failed", "b", None)]


def test_a_subset_neither_judges_nor_misses_the_rest():
    past, tonight = [row(case=case) for case in "abcd"], [row(), row(9.0, case="b")]
    assert found(judged([past], tonight, only=lambda _, case: case in "ac")) == [("missing_case", "c", None)]


def test_configured_metrics_are_not_parameters():
    rules = Rules(times=("cycles",), errors=("spills",), ignore=("stamp", "ms_host"))
    past = {"k": 1, "cycles": 100, "spills": 0, "stamp": "mon", "ms_host": 1}
    tonight = {"k": 1, "cycles": 120, "spills": 1, "stamp": "tue", "ms_host": 9}
    assert found(judged([past], tonight, rules=rules)) == [
        ("less_accurate", "k=1", "spills"),
        ("slower", "k=1", "cycles"),
    ]


def test_the_text_names_what_changed_since_the_last_good_night_and_stays_text():
    case = "a\x1b[2J\nb"
    past = night(row(case=case), 0, versions={"firmware": "18.1"})
    text = render(judged([past], night(row(2.0, case=case), 1, versions={"firmware": "18.2"})))
    assert "a b ms_kernel: 1 -> 2 (+100.0%), limit 1.05; last good night0 (commit commit0)" in text
    assert "firmware: 18.1 -> 18.2" in text


anything = st.sampled_from(
    [None, True, False, 0, 1, -1, 0.5, 1e99, 1e-300, float("nan"), "", "pass", "skip", "a", [1], {"a": 1}]
)
KEYS = [
    "case",
    "probe",
    "status",
    "seed",
    "board",
    "checks",
    "error",
    "ms_a",
    "max_err_a",
    "mean_err_a",
    "a_equal",
    "n",
]
nights = st.lists(st.dictionaries(st.sampled_from(KEYS), anything, max_size=5), max_size=3)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.lists(nights, max_size=6), nights)
def test_any_rows_get_a_verdict(past, tonight):
    judgement = judged(past, tonight)
    assert json.dumps(judgement.to_json()) and render(judgement)
    if not any(past) or any(each.get("a_equal") is False for each in tonight):
        assert judgement.verdict != "pass"
