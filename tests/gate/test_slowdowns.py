import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.gate.rules import Rules
from support.gating import accept, found, judged, row

SLOWER = [("slower", "a", "ms_kernel")]


def noisy(count, sigma, level=1.0, seed=0):
    return (level * np.exp(sigma * np.random.default_rng(seed).standard_normal(count))).tolist()


def test_a_slowdown_must_exceed_the_noise_of_its_series():
    assert found(judged(noisy(30, 0.005), 1.07)) == SLOWER
    assert judged(noisy(30, 0.04), 1.07).verdict == "pass"


def test_a_significant_but_small_slowdown_passes():
    assert judged(noisy(30, 0.001), 1.04).verdict == "pass"
    assert judged([1.0] * 30, 1.05).verdict == "pass"
    assert found(judged([1.0] * 30, 1.051)) == SLOWER


def test_the_threshold_can_be_set():
    assert found(judged([1.0] * 30, 1.03, rules=Rules(threshold=2))) == SLOWER
    assert judged([1.0] * 30, 1.15, rules=Rules(threshold=20)).verdict == "pass"


@pytest.mark.parametrize("nights", [1, 2, 3, 4])
def test_too_little_history_is_said_and_judged_by_the_threshold(nights):
    assert judged([1.0] * nights, 1.04).verdict == "pass"
    judgement = judged([1.0] * nights, 1.06)
    assert found(judgement) == SLOWER
    assert "too little history" in judgement.notes[0]


def test_history_is_called_short_until_the_false_alarm_rate_holds():
    assert "short history" in judged(noisy(19, 0.01), 1.0).notes[0]
    assert judged(noisy(20, 0.01), 1.0).notes == []


def test_the_limit_widens_with_the_number_of_series():
    def limit(series):
        past = [[row(ms, case=str(case)) for case in range(series)] for ms in noisy(30, 0.02)]
        return judged(past, past[0]).series[0].band[1]

    assert limit(1) < limit(20) < limit(400)


def test_a_slowdown_of_everything_does_not_pass_for_noise():
    past = [row(1.0, case=str(case)) for case in range(100)]
    tonight = [row(ms, case=str(case)) for case, ms in enumerate(np.linspace(1.1, 2, 100).tolist())]
    assert len(judged([past], tonight).findings) == 100


@pytest.mark.parametrize("nights", [3, 5, 8, 30])
@pytest.mark.parametrize("outlier", [0.2, 5.0])
def test_an_old_outlier_neither_blinds_nor_alarms(nights, outlier):
    past = noisy(nights, 0.005)
    past[nights // 2] = outlier
    assert judged(past, 1.0).verdict == "pass"
    assert found(judged(past, 1.1)) == SLOWER


def test_a_slow_first_night_is_not_the_level():
    assert found(judged([3.0, 1.0, 1.0], 1.1)) == SLOWER


def test_a_fast_first_night_is_not_the_level_where_such_flukes_are_common():
    times = np.ones((20, 30))
    times[np.arange(10), np.arange(10) * 3] = 0.6
    past = [[row(ms, case=str(case)) for case, ms in enumerate(column)] for column in times.T.tolist()]
    assert judged(past, past[-1]).verdict == "pass"


@pytest.mark.parametrize("lucky", [0.92, 0.8])
@pytest.mark.parametrize("sigma", [0, 0.01])
def test_one_lucky_first_night_is_not_the_level_for_ever(lucky, sigma):
    assert judged([lucky, *noisy(7, sigma)], 1.0).verdict == "pass"
    assert found(judged([lucky, *noisy(40, sigma)], 1.1)) == SLOWER


@pytest.mark.parametrize(("slowed", "bad_nights"), [(1.12, 1), (1.12, 3), (1.12, 6), (1.4, 10), (1.4, 1000)])
def test_one_first_night_is_the_level_for_a_week_and_for_good_if_luck_cannot_explain_it(slowed, bad_nights):
    assert found(judged([1.0, *noisy(bad_nights, 0.005, level=slowed)], slowed)) == SLOWER


def test_small_steps_add_up():
    times = [1.0] * 10
    verdicts = []
    for step in range(1, 6):
        verdicts.append(judged(times, 1.04**step).verdict)
        times += [1.04**step] * 10
    assert verdicts == ["pass", *["regressed"] * 4]


@pytest.mark.parametrize("good_nights", [2, 3, 5, 30])
@pytest.mark.parametrize("bad_nights", [1, 2, 3, 4, 5, 10, 100, 1000])
def test_a_regression_does_not_become_the_baseline_by_lasting(good_nights, bad_nights):
    judgement = judged(noisy(good_nights, 0.005) + noisy(bad_nights, 0.005, level=1.12, seed=1), 1.12)
    assert found(judgement) == SLOWER
    finding = judgement.findings[0]
    assert (finding.since.name, finding.last_good.commit) == (f"night{good_nights}", f"commit{good_nights - 1}")


def test_a_regression_that_comes_and_goes_does_not_become_noise():
    assert found(judged(noisy(30, 0.01) + [1.0, 1.3, 1.6] * 40, 1.3)) == SLOWER


def test_a_step_within_one_nights_noise_is_found_over_several():
    past = [0.96, 1.0, 1.04] * 10 + [1.03, 1.07, 1.11] * 7
    assert judged(past[:30], 1.07).verdict == "pass"
    assert found(judged(past, 1.07)) == [("drift", "a", "ms_kernel")]


def test_the_first_night_after_a_fix_passes():
    assert judged(noisy(30, 0.01) + noisy(30, 0.01, level=1.3), 1.0).verdict == "pass"


def test_an_improvement_is_listed_and_becomes_the_level_once_it_has_lasted():
    slow = noisy(30, 0.005, level=2)
    first = judged(slow, 1.0)
    assert (first.verdict, [each.metric for each in first.improvements]) == ("pass", ["ms_kernel"])
    assert judged(slow + noisy(3, 0.005), 2.0).verdict == "pass"
    assert found(judged(slow + noisy(4, 0.005), 1.2)) == SLOWER
    assert judged(slow + noisy(4, 0.005), 1.0).improvements == []


@pytest.mark.parametrize("later", [0, 1, 3, 40])
def test_an_accepted_step_restarts_the_level_and_does_not_blind(later):
    past = noisy(20, 0.005) + noisy(3, 0.005, level=2)
    accepted = accept(past, 2.0)
    past += noisy(later, 0.005, level=2, seed=2)
    assert judged(past, 2.0, accepted).verdict == "pass"
    assert found(judged(past, 2.15, accepted)) == SLOWER


def test_drift_counts_against_the_accepted_level():
    past = [1.0] * 10
    accepted = accept(past, 2.0)
    assert found(judged(past + [2.08] * 50, 2.16, accepted)) == SLOWER


def test_a_rate_is_better_when_higher():
    rules, past = Rules(rates=("tflops",)), [{"case": "a", "tflops": 100}] * 5
    assert found(judged(past, {"case": "a", "tflops": 90}, rules=rules)) == [("slower", "a", "tflops")]
    assert judged(past, {"case": "a", "tflops": 120}, rules=rules).improvements


def test_a_series_has_its_points_band_and_accepted_levels():
    accepted = accept([1.0], 2.0)
    (series,) = judged([1.0, [row(case="b")], 2.0], 2.02, accepted, only=lambda _, case: case == "a").series
    assert [(point.night.name, point.value) for point in series.points] == [
        ("night0", 1),
        ("night2", 2),
        ("night3", 2.02),
    ]
    assert series.band == pytest.approx((2 / 1.05, 2.1))
    assert [entry.value for entry in series.accepted] == [2.0]


times = st.floats(0.01, 100)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(times, min_size=1, max_size=40), times, st.sampled_from([2.0**-10, 2.0**12]))
def test_the_unit_of_time_does_not_matter_and_slower_is_never_better(past, tonight, scale):
    verdict = judged(past, tonight).verdict
    assert judged([ms * scale for ms in past], tonight * scale).verdict == verdict
    assert verdict == "pass" or judged(past, tonight * 2).verdict == "regressed"
    assert judged(past, min(past)).verdict == "pass"


@settings(max_examples=60)
@given(st.lists(times, max_size=30), times)
def test_what_was_accepted_passes(past, tonight):
    assert judged(past, tonight, accept(past, tonight)).verdict == "pass"


@pytest.mark.parametrize("nights", range(3, 12))
def test_a_history_of_nothing_but_small_steps_up_is_not_noise(nights):
    assert found(judged([1.04**night for night in range(nights)], 1.04**nights)) == SLOWER


def test_an_error_that_grew_in_steps_is_not_noise():
    *past, tonight = (row(max_err_kernel=error) for error in (0.02, 0.02, 0.2, 0.2, 0.4, 0.4, 0.4))
    assert found(judged(past, tonight)) == [("less_accurate", "a", "max_err_kernel")]
