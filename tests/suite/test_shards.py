"""Shards, and the share of a probe that one job takes."""

import heapq
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import support
from devrun.errors import UserError
from devrun.night.model import Shard, read_night
from devrun.night.summaries import NightSummary
from devrun.results.origin import Origin
from devrun.suite.backlog import Backlog, Durations
from devrun.suite.plan import find_basis, parse_shard, partition
from support.nights import Site, command, probe

SECONDS = st.dictionaries(
    st.sampled_from("pqrs"),
    st.dictionaries(st.text("abcdef", min_size=1, max_size=2), st.floats(0.01, 1000), min_size=1),
)


@given(SECONDS, st.integers(1, 6))
def test_every_case_is_in_exactly_one_shard_and_shards_differ_by_at_most_one_case(seconds, shards):
    durations = Durations(seconds)
    parts = partition({probe: list(cases) for probe, cases in seconds.items()}, shards, durations)
    placed = [(probe, case) for part in parts for probe, cases in part.items() for case in cases]
    assert sorted(placed) == sorted((probe, case) for probe, cases in seconds.items() for case in cases)
    loads = [sum(durations.of(*item) for item in part.items()) for part in parts]
    assert max(loads) - min(loads) <= max((seconds[probe][case] for probe, case in placed), default=0) + 1e-6


def page(hour, number, of, basis, label=None):
    began = 1.9e9 + hour * 3600
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began))
    return NightSummary(Origin(started, started), began + 60, Shard(number, of), label, basis, {}, {}, [], None)


@given(st.lists(st.tuples(st.permutations([1, 2, 3]), st.integers(1, 3)), max_size=8), st.booleans())
def test_shards_agree_on_durations_in_any_order_and_after_nights_that_lost_a_shard(nights, labelled):
    pages, expected = [], None
    for night, (order, survivors) in enumerate(nights):
        label = f"night {night}" if labelled else None
        for hour, number in enumerate(order[:survivors]):
            assert find_basis(pages, label).name == expected
            pages.append(page(24 * night + hour, number, 3, expected, label))
        if labelled:
            assert find_basis(pages, label).name == expected, "a shard that is run again"
        if survivors == 3:
            expected = pages[-1].origin.name


@pytest.mark.parametrize("probes, cases", [(1, 16), (5, 4), (3, 8), (16, 1), (2, 50)])
def test_equal_cases_are_dealt_evenly_to_four_cards_in_few_jobs(probes, cases):
    backlog = Backlog({f"p{n}": list(map(str, range(cases))) for n in range(probes)}, Durations({}), longest_first=True)
    free_at, jobs = [0] * 4, 0
    while backlog:
        now = free_at[0]
        _, taken = backlog.take(4, sum(end - now for end in free_at), 1000)
        heapq.heapreplace(free_at, now + len(taken))
        jobs += 1
    assert max(free_at) == probes * cases / 4
    assert jobs <= probes + 3


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/0", "a/b", "", "1/2/3"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UserError, match="I/N"):
        parse_shard(text)


@pytest.mark.slow
def test_shards_that_run_one_after_the_other_agree_and_learn_the_durations(tmp_path):
    site = Site(tmp_path).write(probe("a", "b", "c", "d", "sleep-2"), command("script", "echo '{\"max_err_x\": 1}'"))

    def night():
        folders = []
        for shard in ("1/2", "2/2"):
            site.run("--shard", shard, status=0)
            folders.append(site.latest)
        return folders, [read_night(folder) for folder in folders]

    _, first = night()
    folders, second = night()
    for shards in (first, second):
        assert shards[0].plan == shards[1].plan
        assert sorted(case.case for shard in shards for case in shard.cases) == ["-", *"abcd", "script", "sleep-2"]
    assert [case.case for case in second[0].cases] == ["sleep-2"]
    assert support.devrun("gate", folders[0], "--baseline", site.history, cwd=tmp_path).returncode == 0

    moved = [shutil.move(folder, tmp_path / f"shard{number}") for number, folder in enumerate(folders)]
    assert support.devrun("report", *moved, "--out", "both", cwd=tmp_path).returncode == 0
    assert support.devrun("report", moved[0], "--out", "one", cwd=tmp_path).returncode == 1


@pytest.mark.slow
def test_a_shard_with_no_case_is_not_green(tmp_path):
    site = Site(tmp_path).write(command("only", "true"))
    site.run("--shard", "2/2", status=1)
    assert "no case to run" in site.night.reason
