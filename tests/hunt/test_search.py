"""The search, on made-up bugs and with no process."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.hunt.account import account
from devrun.hunt.rule import fit
from devrun.hunt.search import HuntAnswer, Stopped
from devrun.hunt.shrink import shortest_sequence
from support.made_up_bugs import HANG, RULES, SPACE, WRONG, hunt, planted, truly_smallest


def told(search, signature=HANG):
    search.work(search.runner)
    found = account(search, signature)
    return search.space.case(found.study.smallest), found


@pytest.mark.parametrize("rule", RULES)
def test_each_kind_of_rule_is_shrunk_to_its_smallest_case_in_few_failing_runs(rule):
    search = hunt(planted(rule))
    smallest, _ = told(search)
    assert smallest == truly_smallest(rule)
    assert search.runner.failures.index(smallest) < 6


def test_it_says_what_matters_and_what_passes_nearest():
    search = hunt(planted("w > 64 and w % 32 == 8"))
    _, found = told(search)
    assert found.rule == "fails when w > 64 and w % 32 == 8; h, c and dtype do not matter"
    assert search.space.case(found.nearest_pass)["w"] in (71, 73)
    assert (found.plot.names, found.failing_runs) == (("w", "h"), len({str(case) for case in search.runner.failures}))


def test_a_value_far_up_a_long_range_is_found_exactly_without_trying_all_below():
    search = hunt(lambda case, _: case["k"] > 20_000 and case["k"] % 32 == 5 and HANG, space={"k": range(1, 65_537)})
    assert told(search)[0] == {"k": 20_005}
    assert search.tried < 1500


def test_draws_are_seeded_begin_small_and_reach_every_remainder_and_the_edges():
    space = hunt(None).space
    drawn = [[space.case(space.draw(seed, number)) for number in range(128)] for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    widths = [case["w"] for case in drawn[0]]
    assert (widths[0], max(widths[:4]) <= 32, max(widths) > 400) == (1, True, True)
    assert {width % 32 for width in widths[64:]} == set(range(32))
    assert sum(width % 16 in (0, 1, 15) for width in widths) > 40


def test_it_shrinks_also_when_the_time_is_up():
    search = hunt(planted("w % 32 == 8 and h > 40"), cases=None, has_time=lambda: not search.runner.failures)
    assert told(search)[0] == truly_smallest("w % 32 == 8 and h > 40")


def test_failures_are_grouped_by_signature_and_two_bugs_of_one_signature_get_a_rule_each():
    hangs, wrong = planted("c % 8 == 5"), planted("h > 300 or (w == 1 and dtype == 'float32')", WRONG)
    search = hunt(lambda *case: hangs(*case) or wrong(*case))
    assert told(search)[0]["c"] == 5
    assert set(account(search, WRONG).rule.partition(";")[0].removeprefix("fails when ").split(", or when ")) == {
        "h > 300",
        "w == 1 and dtype is float32",
    }


def test_refused_and_excluded_cases_are_no_failures_and_no_part_of_a_rule():
    def bug(case, earlier):
        if case["h"] < 3 or case["c"] % 2:
            return HuntAnswer.REFUSED if case["h"] < 3 else HuntAnswer.EXCLUDED
        return planted("w > 100")(case, earlier)

    smallest, found = told(search := hunt(bug))
    assert (smallest, found.rule.partition(";")[0]) == (
        {"h": 3, "w": 101, "c": 2, "dtype": "bfloat16"},
        "fails when w > 100",
    )
    assert search.counts[HuntAnswer.REFUSED] > 0


@pytest.mark.parametrize("signature", [HANG, WRONG])
def test_a_failure_that_needs_an_earlier_case_is_shrunk_to_two_cases(signature):
    def stale_program(case, earlier):
        """The cache's key lacks the remainder."""
        key = [each["w"] for each in earlier if each["w"] // 32 == case["w"] // 32 > 3]
        return key and key[0] != case["w"] and signature

    _, found = told(hunt(stale_program), signature)
    assert (len(found.study.before), found.rule) == (
        1,
        "fails only after an earlier case in its process, which differs in w",
    )


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.3, 0.6])
def test_a_failure_that_comes_only_sometimes_gets_its_rate_and_mostly_its_smallest_case(rate):
    found = [told(hunt(planted("w % 32 == 8 and w > 32", WRONG, rate, seed), seed, 600), WRONG) for seed in range(6)]
    assert sum(smallest["w"] == 40 and bool(each.study.rate) for smallest, each in found) >= 5
    rates = [each.study.rate[0] / each.study.rate[1] for _, each in found if each.study.rate]
    assert sum(rates) / len(rates) == pytest.approx(rate, abs=0.12)


def test_it_spends_no_more_resets_than_it_may_and_keeps_the_smallest_so_far():
    search = hunt(planted("h > 100 and w > 200"), resets=2)
    with pytest.raises(Stopped):
        search.work(search.runner)
    assert (len(search.runner.failures), account(search, HANG).rule[:9]) == (2, "not known")


def test_a_small_space_is_run_whole_and_once():
    search = hunt(lambda *_: None, space={"a": [1, 2, 3], "b": ["x", "y"]}, cases=None)
    search.work(search.runner)
    assert search.tried == len(search.known) == 6


POINTS = st.tuples(*(st.integers(0, len(values) - 1) for values in SPACE.values()))


@settings(max_examples=40)
@given(st.sets(POINTS, min_size=1, max_size=6), st.sets(POINTS, max_size=30))
def test_a_rule_agrees_with_every_run_and_its_words_mean_the_same(failing, passing):
    space = hunt(None).space
    if rule := fit(space, failing, passing - failing):
        for point in failing | passing:
            assert rule.covers(point) == (point in failing)
            numeric = [each.words(space) for each in rule.conditions if each.comparison != "in"]
            others = rule._replace(conditions=[each for each in rule.conditions if each.comparison == "in"])
            assert (others.covers(point) and all(eval(words, space.case(point)) for words in numeric)) == (
                point in failing
            )


@given(st.integers(1, 60), st.sets(st.integers(0, 59), min_size=1, max_size=3))
def test_the_shortest_sequence_has_just_the_cases_that_are_needed(count, needed):
    earlier, wanted = [(place + 1,) for place in range(count)], sorted({(each % count + 1,) for each in needed})
    found = shortest_sequence(
        earlier, (99,), lambda points: set(wanted) <= set(itertools.islice(points, len(points) - 1))
    )
    assert found == [*wanted, (99,)]
