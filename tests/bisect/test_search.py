"""The search on made-up histories."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.bisect.failure import SoughtFailure
from devrun.bisect.graph import CommitGraph
from devrun.bisect.steps import Observation, StepOutcome
from devrun.results.signature import CaseFailure, Signature
from support.histories import CRASH, HANG, PlantedHistory, hangs, line, slows, slows_on_a_busy_machine


@st.composite
def histories(draw):
    """With merges, and with branches that start before the good end."""
    parents, tips = {}, ["0"]
    for number in map(str, range(1, draw(st.integers(1, 20)) + 1)):
        parents[number] = draw(st.lists(st.sampled_from(["0", "old", *parents]), min_size=1, max_size=2, unique=True))
        tips = [tip for tip in tips if tip not in parents[number]] + [number]
    return parents | {"last": tips}


def with_broken(broken, act, how=None):
    return lambda commit, *rest: how if int(commit) in broken else act(commit, *rest)


@given(histories())
@settings(max_examples=40)
def test_sums_agree_with_a_matrix_of_ancestors(parents):
    graph = CommitGraph(parents, "0", "last")
    is_ancestor = np.eye(len(graph))
    for number, its_parents in enumerate(graph.parents):
        is_ancestor[number] = is_ancestor[[number, *its_parents]].max(axis=0)
    values = 2.0 ** np.arange(len(graph))
    assert sorted(graph.commits[graph.first_candidate :]) == sorted(parents)
    assert np.array_equal(graph.sum_over_ancestors(values), is_ancestor @ values)
    assert np.array_equal(graph.sum_over_descendants(values), is_ancestor.T @ values)


@given(histories(), st.data())
@settings(max_examples=30)
def test_a_steady_failure_is_found_in_any_history(parents, data):
    planted = data.draw(st.sampled_from(list(parents)))
    found = PlantedHistory(parents, planted, hangs(1)).bisect()
    assert (found.first_bad, found.confidence >= 0.99) == (planted, True)


@pytest.mark.slow
@given(st.integers(1, 16), st.sets(st.integers(1, 15)), st.sampled_from([None, {"failures": [CRASH]}]))
@settings(max_examples=40)
def test_a_commit_that_is_broken_otherwise_is_never_blamed_and_the_range_is_the_least(planted, broken, how):
    found = PlantedHistory(line(16), str(planted), with_broken(broken, hangs(1), how)).bisect()
    first = max(number for number in range(planted) if number not in broken) + 1
    last = min(number for number in range(planted, 17) if number not in broken)
    assert found.candidates == tuple(map(str, range(first, last + 1)))
    assert found.first_bad == (str(planted) if first == last else None)


@pytest.mark.parametrize("planted", ["1", "2", "8"])
def test_a_branch_that_lacks_an_older_fix_is_not_blamed(planted):
    parents = line(8) | {"3": ["old"], "7": ["2", "6"]}
    history = PlantedHistory(parents, planted, hangs(1))
    history.bad |= {"old", "3", "4", "5", "6"}
    assert history.bisect().first_bad == planted


def test_a_long_broken_stretch_beside_the_answer_costs_few_builds():
    history = PlantedHistory(line(256), "230", with_broken(range(40, 200), hangs(1)), build_s=100)
    assert history.bisect().first_bad == "230"
    assert history.builds <= 15


@pytest.mark.slow
def test_a_hang_in_three_runs_of_ten_is_found_without_being_told_the_rate():
    """The benchmark has the trials to show 99 in 100. This many show a search that has gone wrong."""
    tried = {str(1 + seed % 64): PlantedHistory(line(64), str(1 + seed % 64), hangs(0.3), seed) for seed in range(64)}
    found = {planted: history.bisect() for planted, history in tried.items()}
    assert sum(each.first_bad == planted for planted, each in found.items()) >= 63
    assert all(each.confidence >= 0.99 for each in found.values())
    assert np.mean([history.runs for history in tried.values()]) < 77  # git bisect with 16 repeats
    assert np.median([shown / runs for shown, runs in (each.shown_in for each in found.values())]) == pytest.approx(
        0.3, abs=0.06
    )


@pytest.mark.parametrize("planted", ["1", "23", "64"])
def test_slow_builds_are_spent_as_sparingly_as_by_halving(planted):
    history = PlantedHistory(line(64), planted, hangs(1), build_s=600, good_s=10, bad_s=70)
    assert history.bisect().first_bad == planted
    assert history.builds <= 2 + 7


def test_costly_failures_are_avoided():
    def failures(bad_s):
        tried = [PlantedHistory(line(200), str(at), hangs(1), build_s=0.1, bad_s=bad_s) for at in range(5, 200, 40)]
        assert [history.bisect().first_bad for history in tried] == list(map(str, range(5, 200, 40)))
        return sum(history.failures for history in tried)

    assert failures(100) < 0.75 * failures(1)


@pytest.mark.parametrize("seed", range(4))
def test_a_good_end_that_only_passed_by_luck_gets_nobody_blamed(seed):
    found = PlantedHistory(line(16), "0", hangs(0.4), seed).bisect()
    assert (found.result, found.first_bad) == ("not_confirmed", None)
    assert "good end" in found.reason


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (hangs(0), "the bad end passed 44 times"),
        (lambda *_: {"failures": [HANG]}, "the good end fails in the same way: hang in reader.cpp at CRBW"),
        (with_broken({8}, hangs(1)), "the bad end cannot be judged: the build failed"),
        (with_broken({0}, hangs(1)), "the good end cannot be judged: the build failed"),
        (with_broken({0}, hangs(1), {"failures": [CRASH]}), "the good end cannot be judged: crash"),
        (lambda *_: {"why_not_judged": "no case was judged"}, "the bad end cannot be judged: no case"),
        (lambda _, __, chance: {"failures": [CaseFailure(None, Signature(str(chance.random())))]}, "differently"),
    ],
)
def test_ends_that_are_not_as_they_were_said_to_be_end_it(act, reason):
    found = PlantedHistory(line(8), "4", act).bisect()
    assert (found.result, found.candidates) == ("not_confirmed", ())
    assert reason in found.reason


def test_a_stray_failure_of_another_kind_is_neither_learned_nor_costs_a_commit():
    runs = Counter()

    def act(commit, is_bad, _):
        runs[commit] += 1
        return {"failures": [CRASH] if runs[commit] == 1 else [HANG] * is_bad}

    history = PlantedHistory(line(16), "5", act)
    assert history.bisect().first_bad == "5"
    assert history.log.failure.signature == HANG.signature


def test_a_case_that_has_always_failed_does_not_hide_the_new_one():
    def act(_, is_bad, __):
        failed = ["old", "new"] if is_bad else ["old"]
        return {
            "failures": [CaseFailure(case, Signature("fail", "bound")) for case in failed],
            "passed": {"new"} - {*failed},
        }

    history = PlantedHistory(line(16), "11", act)
    assert (history.bisect().first_bad, history.log.failure.case) == ("11", "new")


def test_a_hang_that_wanders_among_the_cases_is_one_failure():
    cases = iter(range(1000))

    def act(_, is_bad, __):
        return {"failures": [CaseFailure(f"test{next(cases)}", HANG.signature)] * is_bad}

    assert PlantedHistory(line(16), "7", act).bisect().first_bad == "7"


def test_a_commit_without_the_case_is_not_good():
    def act(commit, is_bad, _):
        failures = [CaseFailure("a", HANG.signature)] * is_bad
        return {"passed": {"b"}} if commit in ("4", "5") else {"failures": failures, "passed": {"a"}}

    assert PlantedHistory(line(8), "4", act).bisect().candidates == ("4", "5", "6")


def test_a_search_that_ran_out_of_runs_gives_its_range_and_goes_on_later():
    history = PlantedHistory(line(64), "40", hangs(1))
    found = history.bisect(most_steps=5)
    assert (found.result, found.first_bad, found.can_go_on, history.runs) == ("range", None, True, 5)
    assert "40" in found.candidates
    assert history.bisect().first_bad == "40"
    assert [step.commit for step in history.log.steps].count("0") == 1


@pytest.mark.parametrize("seed", range(6))
def test_a_slowdown_is_found_through_noise_and_spikes(seed):
    planted = str(random.Random(seed).randint(1, 64))
    assert (
        PlantedHistory(line(64), planted, slows(0.1, 0.03, spikes=0.1), seed).bisect("ms_kernel").first_bad == planted
    )


@pytest.mark.parametrize("step", [0, 0.1])
@pytest.mark.parametrize("slow_runs", [range(5), range(10, 1000), range(12, 22), range(14, 1000)])
def test_a_machine_whose_speed_changes_gets_no_other_commit_blamed(slow_runs, step):
    def act(_, is_bad, __):
        return {"value": (1 + step * is_bad) * (1.4 if history.runs in slow_runs else 1)}

    history = PlantedHistory(line(32), "27", act)
    assert history.bisect("ms_kernel").first_bad in (None, step and "27")


@pytest.mark.slow
def test_busy_spells_cost_some_answers_and_make_none_wrong():
    tried = (PlantedHistory(line(32), "9", slows_on_a_busy_machine(0.16), seed) for seed in range(16))
    found = Counter(history.bisect("ms_kernel").first_bad for history in tried)
    assert set(found) <= {"9", None}
    assert found["9"] >= 9


@pytest.mark.parametrize("step", [0, 0.01, -0.2])
def test_noise_and_speedups_are_no_slowdown(step):
    found = PlantedHistory(line(16), "9", slows(step, 0.02, spikes=0.1)).bisect("ms_kernel")
    assert found.result == "not_confirmed"


@pytest.mark.parametrize(("metric", "good", "bad"), [("max_err_a", 0.01, 0.02), ("neq_a", 0, 3), ("mean_err_a", 1, -2)])
def test_a_loss_of_accuracy_is_found(metric, good, bad):
    history = PlantedHistory(line(32), "12", lambda _, is_bad, __: {"value": bad if is_bad else good})
    assert history.bisect(metric).first_bad == "12"


@pytest.mark.parametrize(("check", "outcome"), [("wrong_op", StepOutcome.NOT_JUDGED), ("bound", StepOutcome.GOOD)])
def test_a_run_that_judged_no_op_does_not_clear_a_commit_of_a_wrong_op(check, outcome):
    sought, seen = SoughtFailure(Signature("fail", check, "ttnn.add")), Observation("1", run_s=1)
    assert sought.judge(seen).outcome is StepOutcome.GOOD
    assert sought.judge(seen._replace(judged_no_op=True)).outcome is outcome
