"""Nights on staged cards."""

import pytest

import support
from support.cards import Host
from support.nights import Site, command, probe

pytestmark = pytest.mark.slow


def staged(tmp_path, cards, **options):
    return Site(tmp_path, Host(tmp_path, cards, **options))


def cards_of(site):
    return {case: card for _, case, card, _ in site.story()}


def test_without_a_card_the_shipped_suite_is_unavailable(tmp_path):
    done = support.devrun("suite", support.ROOT / "probes/nightly.toml", cwd=tmp_path, env={"DEVRUN_LOG_DIR": "logs"})
    assert done.returncode == 125
    assert "no Tenstorrent card" in done.stdout
    assert support.last_record(tmp_path)["verdict"] == "unavailable"
    assert not (tmp_path / "logs/history/nightly").exists()


def test_four_cards_work_at_the_same_time_on_one_probe(tmp_path):
    site = staged(tmp_path, 4)
    # None of these cases ends until four have begun.
    site.write(probe(*(f"meet-{number}" for number in range(8)), timeout=60)).run(status=0)
    assert sorted(cards_of(site).values()) == sorted(site.host.addresses * 2)


def test_each_p300_board_is_one_lane(tmp_path):
    site = staged(tmp_path, 4, board="p300c")
    site.write(*(command(f"work{number}", site.host.stand_in("work")) for number in range(4))).run(status=0)
    assert {tuple(cards) for _, cards in site.host.journal()} == {
        tuple(site.host.addresses[at : at + 2]) for at in (0, 2)
    }
    assert site.host.story() == ["work"] * 4


def test_a_hung_card_is_reset_and_goes_on_with_the_next_case(tmp_path):
    site = staged(tmp_path, 1)
    site.write(probe("a", "hang", "b")).run(status=1)
    assert site.statuses() == {"a": "pass", "hang": "hang", "b": "pass"}
    assert site.host.story() == ["reset", "health"] * 2
    assert site.host.states() == ["healthy"]


def test_a_quarantined_card_moves_its_work_to_the_others(tmp_path):
    site = staged(tmp_path, 2)
    site.host.set_habit("no-effect")
    assert site.host.devrun("--device", "0", "--", *site.host.stand_in("hang")).returncode == 124
    site.write(probe(*"abcd")).run(status=0)
    assert cards_of(site) == dict.fromkeys("abcd", site.host.addresses[1])
    [warning] = site.problems("warning")
    assert "quarantined" in warning.message and warning.blame == "machine"


def test_when_the_last_card_is_quarantined_the_rest_is_reported_as_not_run(tmp_path):
    site = staged(tmp_path, 1)
    site.host.set_habit("no-effect")
    site.write(probe("a", "hang", "b"), command("c", "true")).run(status=1)
    assert site.statuses() == {"a": "pass", "hang": "hang", "b": "not_run", "c": "not_run"}
    assert {problem.case: problem.blame for problem in site.problems()} == {
        "hang": "code",
        "b": "machine",
        "c": "machine",
    }
    assert "quarantined" in site.problems()[-1].message
    site.run(status=125)


def test_a_card_that_someone_else_holds_does_not_hold_up_the_night(tmp_path):
    site = staged(tmp_path, 2)
    other = site.host.start("--device", "0", "--log-dir", "theirs", "--", *site.host.stand_in("work", tmp_path / "go"))
    assert other.stdout.readline() == "ready\n"
    site.write(probe(*"abcd")).run(status=0)
    site.touch("go")
    assert support.finish(other).returncode == 0
    assert set(cards_of(site).values()) == {site.host.addresses[1]}
    assert "busy" in site.problems("warning")[0].message


def test_a_cabled_board_is_reset_as_soon_as_its_neighbour_is_idle(tmp_path):
    site = staged(tmp_path, 2, board="n300")
    work = [command(f"work{number}", site.host.stand_in("work")) for number in range(4)]
    hang = 'until test -e story; do sleep .01; done; exec "$@"'
    night = site.write(
        probe("wait"), command("hangs", ["sh", "-c", hang, "-", *site.host.stand_in("hang")]), *work
    ).start()
    for line in night.stderr:
        if "left for the next run" in line:
            break
    assert site.host.story() == ["hang"]
    site.touch("go-wait")
    assert support.finish(night).returncode == 1
    assert site.host.story()[:4] == ["hang", "reset", "health", "work"]
    assert not site.host.journal("overlap", "started on a hung card")
    assert [problem.case for problem in site.problems()] == ["hangs"]


def test_a_slowdown_is_measured_again_alone_and_counts_only_if_it_stays(tmp_path):
    site = staged(tmp_path, 2)
    cases = ["steady", "spike", "slower", "sleep-0.3"]
    for case in cases:
        site.set_times(case, 1.0)
    site.write(probe(*cases)).run(status=0)
    site.forget()
    site.set_times("spike", 2.0, 1.01)
    site.set_times("slower", 2.0, 1.9)
    site.set_times("sleep-0.3", 2.0, 1.0)
    site.run(status=1)
    again = site.story()[8:]
    assert sorted(case for _, case, *_ in again[::2]) == sorted(cases[1:])
    assert [kind for kind, *_ in again] == ["start", "end"] * 3, "nothing else ran beside them"
    assert [(problem.case, problem.metric, problem.kind) for problem in site.problems()] == [
        ("slower", "ms_kernel", "slower")
    ]
    assert [row["ms_kernel"] for row in support.last_rows(tmp_path)] == [1.0, 1.01, 1.9, 1.0]
    series = next(series for series in site.night.gate.series if series.case == "slower")
    assert [value for _, value in series.points] == [1.0, 1.9] and series.band[1] < 1.9

    accept = ("gate", "logs/latest", "--baseline", site.history, "--accept", "--reason", "more precise")
    assert support.devrun(*accept, cwd=tmp_path).returncode == 0
    site.run(status=0)


def test_a_second_measurement_of_a_command_changes_only_what_was_suspect(tmp_path):
    site = staged(tmp_path, 1)
    (tmp_path / "rows").write_text(
        '{"case": "x", "ms_a": 1, "ms_b": 1, "max_err_a": 1}\n'
        '{"case": "x", "ms_a": 2, "ms_b": 1, "max_err_a": 5}\n'
        '{"case": "x", "ms_a": 1, "ms_b": 2, "max_err_a": 1}\n'
    )
    site.write(command("script", "head -n 1 rows; sed -i 1d rows")).run(status=0)
    site.run(status=1)
    assert [(problem.case, problem.metric) for problem in site.problems()] == [("x", "max_err_a")]


@pytest.mark.parametrize(("wanted", "seen"), [(2, 2), ("all", 3)])
def test_an_entry_can_ask_for_several_cards(tmp_path, wanted, seen):
    site = Site(tmp_path, Host(tmp_path, cards=3))
    site.write(probe("wide", name="mesh", cards=wanted), probe("narrow")).run(status=0)
    started = {case: cards for kind, case, cards, _ in site.story() if kind == "start"}
    assert list(started) == ["narrow", "wide"]
    assert started["wide"].split(",") == site.host.addresses[:seen]


def test_an_entry_that_cannot_get_its_cards_is_not_run_and_costs_no_other(tmp_path):
    site = Site(tmp_path, Host(tmp_path, cards=2))
    said = site.write(probe("wide", name="mesh", cards=4), probe("narrow")).run(status=1).stdout
    assert (site.statuses(), "needs 4 boards" in said) == ({"wide": "not_run", "narrow": "pass"}, True)


def test_a_hang_on_several_cards_has_them_all_recovered(tmp_path):
    site = Site(tmp_path, Host(tmp_path, cards=2))
    site.write(command("mesh", site.host.stand_in("hang"), cards=2)).run(status=1)
    assert site.host.journal("reset")[0] == ("reset", site.host.addresses)
    assert site.host.states() == ["healthy"] * 2
