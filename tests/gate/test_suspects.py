"""Histories in which slow nights pass by themselves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.gating import accept, found, judged, row

SERIES = 60
SLOWER = [("slower", "0", "ms_kernel")]
FIRST = [(None, "0", "ms_kernel")]


def quiet(nights=30):
    return np.exp(0.005 * np.random.default_rng(0).standard_normal((SERIES, nights)))


def spiky(nights=30):
    """Series 0 is not among those that have spiked."""
    times = quiet(nights)
    times[np.arange(nights) % (SERIES - 1) + 1, np.arange(nights)] *= 1.5
    return times


def rows(times):
    return [row(ms, case=str(case)) for case, ms in enumerate(times)]


def slowed(factor, count=1):
    return rows([factor] * count + [1.0] * (SERIES - count))


def past(times):
    return [rows(column) for column in times.T.tolist()]


def suspects(judgement):
    return [suspect.case for suspect in judgement.suspects]


def test_in_quiet_history_one_slow_night_is_a_finding():
    times = quiet()
    assert found(judged(past(times), slowed(1.2))) == SLOWER
    times[5, 10:13] *= 1.5
    assert found(judged(past(times), slowed(1.2))) == SLOWER


def test_regressions_that_lasted_and_were_fixed_leave_history_quiet():
    times = quiet()
    for series in range(1, 10):
        times[series, 2 * series : 2 * series + 5] *= 1.5
    assert found(judged(past(times), slowed(1.2))) == SLOWER


def test_where_spikes_pass_by_themselves_one_slow_night_is_a_suspect():
    judgement = judged(past(spiky()), slowed(1.2))
    assert (judgement.verdict, judgement.findings, suspects(judgement)) == ("suspect", [], ["0"])
    assert "second night" in judgement.suspects[0].message


def test_a_second_night_settles_a_suspect():
    history = [*past(spiky()), slowed(1.2)]
    assert judged(history, slowed(1.0)).verdict == "pass"
    judgement = judged(history, slowed(1.2))
    assert (found(judgement), judgement.suspects, judgement.findings[0].since.name) == (SLOWER, [], "night30")


def test_two_unlike_slow_nights_may_be_spikes_and_a_third_tells():
    history = [*past(spiky()), slowed(1.1)]
    assert judged(history, slowed(2.0)).verdict == "suspect"
    assert found(judged([*history, slowed(2.0)], slowed(2.0))) == SLOWER


def test_a_second_measurement_settles_only_its_own_suspect():
    assert judged(past(spiky()), slowed(1.0), confirmed=FIRST).verdict == "pass"
    judgement = judged(past(spiky()), slowed(1.2, count=2), confirmed=FIRST)
    assert (judgement.verdict, found(judgement), suspects(judgement)) == ("regressed", SLOWER, ["1"])


def test_a_suspect_can_be_accepted():
    history = past(spiky())
    assert judged(history, slowed(1.2), accept(history, slowed(1.2))).verdict == "pass"


def two_speeds():
    times = spiky()
    times[0, [3, 4, 9, 15, 16, 22, 26]] *= 1.2
    return past(times)


def test_a_series_with_two_speeds_is_not_red_for_two_nights_at_the_slower():
    judgement = judged([*two_speeds(), slowed(1.2)], slowed(1.2))
    assert judgement.verdict == "suspect"
    assert "up to 7" in judgement.suspects[0].message
    assert judged(two_speeds(), slowed(1.2), confirmed=FIRST).verdict == "pass"


def test_a_few_earlier_spikes_do_not_excuse_a_second_measurement():
    times = spiky()
    times[0, [3, 9, 15, 22]] *= 1.2
    assert found(judged(past(times), slowed(1.2), confirmed=FIRST)) == SLOWER


def test_a_series_with_two_speeds_is_red_beyond_the_slower_or_when_it_stays_there():
    assert found(judged([*two_speeds(), slowed(1.3)], slowed(1.3))) == SLOWER
    assert found(judged(two_speeds() + [slowed(1.2)] * 6, slowed(1.2))) == SLOWER


def test_series_that_slow_down_together_vouch_for_each_other():
    assert len(judged([*two_speeds(), slowed(1.2, count=10)], slowed(1.2, count=10)).findings) == 10


def test_a_slow_machine_is_a_suspect_where_that_has_passed_before_and_a_finding_where_it_stays():
    times, everything = quiet(), slowed(1.2, count=SERIES)
    times[:, [7, 19]] *= 1.2
    assert judged(past(times), everything).verdict == "suspect"
    assert len(judged([*past(times), everything], everything).findings) == SERIES


@pytest.mark.parametrize("start", [0, 12])
def test_a_run_of_lucky_nights_is_not_the_level_among_spikes(start):
    times = spiky()
    times[0, start : start + 4] *= 0.85
    assert judged(past(times), slowed(1.0)).verdict == "pass"


@pytest.mark.parametrize("good_nights", [5, 10, 30])
@pytest.mark.parametrize("bad_nights", [2, 10, 100])
def test_among_spikes_too_a_regression_does_not_become_the_level_by_lasting(good_nights, bad_nights):
    times = spiky(good_nights + bad_nights)
    times[0, good_nights:] *= 1.12
    assert found(judged(past(times), slowed(1.12))) == SLOWER


def test_a_regression_that_comes_and_goes_does_not_become_a_habit():
    times = spiky(100)
    times[0, 30::3] *= 1.2
    assert found(judged(past(times), slowed(1.2), confirmed=FIRST)) == SLOWER


def test_an_old_slower_level_does_not_excuse_going_back_to_it():
    times = spiky(50)
    times[0, :30] *= 1.2
    assert found(judged(past(times), slowed(1.2), confirmed=FIRST)) == SLOWER


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0.7, 1.0, 1.0, 1.01, 1.3, 2.0]), min_size=1, max_size=40), st.floats(0.5, 3))
def test_no_time_over_its_limit_passes_and_a_second_measurement_is_never_a_suspect(history, tonight):
    judgement = judged(history, tonight)
    assert judgement.verdict != "pass" or tonight <= judgement.series[0].band[1] * (1 + 1e-9)
    assert judged(history, tonight, confirmed=[(None, "a", "ms_kernel")]).suspects == []
