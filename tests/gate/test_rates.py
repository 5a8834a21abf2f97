"""The stated rates, on the benchmark's seeded histories."""

import numpy as np
import pytest

from support.timings import (
    by_devrun,
    by_fixed_threshold,
    drift_when_caught,
    first_night_rates,
    restless_times,
    second_night_rates,
)

pytestmark = pytest.mark.slow


def test_95_percent_of_slowdowns_are_caught_at_once_with_false_alarms_on_1_percent_of_nights():
    rates = first_night_rates(by_devrun, nights=30, trials=400)
    assert rates.caught >= 0.95
    assert rates.alarmed <= 0.01


def test_quiet_history_is_red_at_once_and_seldom_wrongly():
    rates = first_night_rates(by_devrun, nights=30, trials=200, spikes=0)
    assert rates.found >= 0.95
    assert rates.alarmed <= 0.01


def test_on_a_restless_machine_85_percent_are_found_by_the_second_night_with_10_percent_false_alarms():
    rates = second_night_rates(by_devrun, restless_times(np.random.default_rng(0), nights=150))
    assert rates.found >= 0.85
    assert rates.alarmed <= 0.1


def test_a_drift_of_half_a_percent_a_night_is_caught_before_15_percent():
    assert drift_when_caught(by_devrun).max() < 0.15


@pytest.mark.parametrize(("nights", "heavy_tails"), [(1, False), (3, False), (10, False), (30, True)])
def test_at_most_half_the_errors_of_a_fixed_threshold(nights, heavy_tails):
    ours, theirs = (
        first_night_rates(each, nights, 50, heavy_tails=heavy_tails) for each in (by_devrun, by_fixed_threshold)
    )
    assert ours.errors <= theirs.errors / 2
