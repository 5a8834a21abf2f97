"""What a night does about hangs and failures, and when it may be green."""

import json
import xml.etree.ElementTree as ElementTree

import pexpect
import pytest

import support
from support.nights import Site, command, probe, table

pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_the_first_night_records_a_baseline_and_says_that_nothing_was_gated(site):
    done = site.write(probe("a", "b"), command("smoke", "true")).run(status=0)
    assert site.statuses() == {"a": "pass", "b": "pass", "smoke": "pass"}
    assert "nothing was gated: these cases have no baseline" in done.stdout.lower()
    assert "[3/3] pass    smoke" in done.stderr and "\x1b" not in done.stderr
    assert len(ElementTree.parse(site.latest / "junit.xml").findall(".//testcase")) == 3
    assert (site.latest / "summary.md").exists() and (site.latest / "report.html").exists()
    assert "no baseline" not in site.run("--require-baseline", status=0).stdout.lower()
    assert support.devrun("gate", "logs/latest", "--baseline", site.history, cwd=site.folder).returncode == 0


def test_a_hang_a_crash_and_a_device_error_each_cost_one_case(site):
    site.write(probe("a", "hang", "b", "crash", "c", "error", "d", "flaky", "e")).run(status=1)
    bad = {"hang": "hang", "crash": "crash", "error": "error", "flaky": "hang"}
    assert site.statuses() == dict.fromkeys("abcde", "pass") | bad
    assert site.started() == ["a", "hang", "b", "crash", "c", "error", "d", "flaky", "e", "hang", "flaky"]
    assert [case for kind, case, _, watcher in site.story() if watcher and kind == "start"] == ["hang", "flaky"]
    watched = {case.case: case.with_watcher.status for case in site.night.cases if case.with_watcher}
    assert watched == {"hang": "hang", "flaky": "pass"}
    assert {problem.case: problem.kind for problem in site.problems()} == bad
    assert [row["case"] for row in support.last_rows(site.folder)] == site.started()[:9]
    triage = support.devrun("triage", "--json", cwd=site.folder)
    assert json.loads(triage.stdout)["findings"]
    junit = ElementTree.parse(site.latest / "junit.xml")
    said = {name: "".join(junit.find(f".//testcase[@name='{name}']").itertext()) for name in ("hang", "flaky")}
    assert {name: "went away under the watcher" in text for name, text in said.items()} == {
        "hang": False,
        "flaky": True,
    }
    assert {name: "--watcher" in text for name, text in said.items()} == {"hang": True, "flaky": False}


def test_the_time_limit_is_for_each_case(site):
    naps = [f"sleep-0.5-{number}" for number in range(8)]
    site.write(probe(*naps, "wait", "a", timeout=3)).run(status=1)
    assert site.statuses() == dict.fromkeys([*naps, "a"], "pass") | {"wait": "timeout"}


def test_an_entrys_own_case_option_does_not_bring_the_hung_case_back(site):
    site.write(probe("a1", "crash-1", "b1", "c2", "--case", "*1")).run(status=1)
    assert site.started() == ["a1", "crash-1", "b1"]


def test_trouble_outside_the_cases_is_red_and_the_rest_still_runs(site):
    (site.folder / "broken.py").write_text("import no_such_module\n")
    (site.folder / "plain.py").write_text("print('ALL OK')\n")
    site.write(
        table("probe", path="broken.py"),
        table("probe", path="plain.py"),
        probe(name="empty"),
        probe("a", "--after", "os.abort()", name="dies_at_the_end"),
        probe("b", "--after", "sys.exit(3)", name="fails_at_the_end"),
        probe("c", "--before", "sys.exit(0)", name="does_nothing"),
        command("piped", "false | cat"),
        command("two_lines", "false\ntrue"),
        command("absent", ["no-such-program"]),
    ).run(status=1)
    messages = {problem.probe: problem.message for problem in site.problems()}
    assert "no_such_module" in messages.pop("broken")
    assert "[[command]]" in messages.pop("plain")
    assert "no cases" in messages.pop("empty")
    assert "SIGABRT" in messages.pop("dies_at_the_end")
    assert "status 3" in messages.pop("fails_at_the_end")
    assert set(messages) == {"does_nothing", "piped", "two_lines", "absent"}
    assert [site.statuses()[case] for case in "abc"] == ["pass", "pass", "not_run"]


def test_a_command_that_prints_a_bad_row_is_red_though_it_exits_0(site):
    rows = ['{"case": "x", "trace_equal": false}', '{"n": 1, "status": "skipped"}', '{"n": 2, "max_err_a": 0.5}']
    site.write(command("script", ["printf", "%s\\n", *rows])).run(status=1)
    assert site.statuses() == {"script": "pass", "x": "fail", "n=1": "skipped", "n=2": "pass"}


def test_a_known_failure_is_excused_until_it_expires(site):
    def known(case, expires):
        return table("known_failure", name="p", case=case, reason="being fixed", expires=expires)

    site.write(
        probe("a", "fail-1"), known("fail-*", "2999-01-01"), known("a", "2999-01-01"), known("fial", "2999-01-01")
    )
    site.run(status=0)
    assert [problem.case for problem in site.problems("known")] == ["fail-1"]
    assert any("p a passed" in note for note in site.night.notes)
    assert any("did you mean 'fail-1'" in note for note in site.night.notes)
    site.write(probe("a", "fail-1"), known("fail-*", "2020-01-01")).run(status=1)
    assert "expired on 2020-01-01" in site.problems()[0].message


def test_a_known_failure_does_not_excuse_a_case_that_never_ran(site):
    excuse = table("known_failure", name="p", reason="being fixed", expires="2999-01-01")
    site.write(probe("a", "--before", "sys.exit(1)"), excuse).run(status=1)


def test_failures_are_new_then_lasting_then_fixed(site):
    site.write(probe("a", "fail-1", "fail-2"))
    site.touch("mended-fail-1")
    site.run(status=1)
    first = site.night.origin.name
    (site.folder / "mended-fail-1").unlink()
    site.run(status=1, env={"STAGED_TTNN": "2.0"})
    new, lasting = site.problems()
    assert (new.case, new.age, new.last_good.name, new.last_good.versions["ttnn"]) == ("fail-1", "new", first, "1.0")
    assert (lasting.case, lasting.age, lasting.since.name, lasting.last_good) == ("fail-2", "lasting", first, None)
    site.touch("mended-fail-2")
    site.run(status=1)
    assert [(problem.case, problem.last_good.name) for problem in site.problems()] == [("fail-1", first)]
    assert [(problem.case, problem.since.name) for problem in site.night.fixed] == [("fail-2", first)]


def test_rerun_failed_repeats_only_the_red_cases_and_records_nothing(site):
    site.write(probe("a", "fail-1", "fail-2"), probe("b", name="q"), command("c", "true")).run(status=1)
    site.forget()
    site.touch("mended-fail-1")
    site.run("--rerun-failed", status=1)
    assert site.statuses() == {"fail-1": "pass", "fail-2": "fail"}
    site.touch("mended-fail-2")
    site.run("--rerun-failed", status=0)
    assert site.started() == ["fail-1", "fail-2", "fail-2"]
    assert len(list(site.history.glob("*.jsonl"))) == 1


def test_a_case_that_left_the_suite_is_red_until_that_is_accepted(site):
    site.write(probe("a", "b")).run(status=0)
    site.write(probe("a")).run(status=1)
    assert [(problem.case, problem.kind) for problem in site.problems()] == [("b", "missing_case")]
    accept = ("gate", "logs/latest", "--baseline", site.history, "--accept", "--reason", "merged into a")
    assert support.devrun(*accept, cwd=site.folder).returncode == 0
    site.run(status=0)


def test_a_required_baseline_that_is_missing_stays_red(site):
    site.write("require_baseline = true", probe("a"))
    for _ in range(2):
        site.run(status=1)
    assert [(problem.kind, problem.blame) for problem in site.problems()] == [("baseline", "machine")]
    site.run("--no-require-baseline", status=0)


def test_a_first_night_in_which_nothing_passed_is_no_baseline(site):
    site.write(command("bench", "test -e mended")).run(status=1)
    assert site.night.why_not_gated == "these cases have no baseline"
    assert site.night.reason == "bench: the command exited with status 1"
    site.touch("mended")
    site.run("--require-baseline", status=1)
    assert [problem.kind for problem in site.problems()] == ["baseline"]


@pytest.mark.parametrize("name", ["accepted.json", "20200101.jsonl"])
def test_a_baseline_that_cannot_be_read_is_red(site, name):
    site.history.mkdir(parents=True)
    (site.history / name).write_text("{not json")
    site.write(probe("a")).run(status=1)
    assert name in site.problems()[0].message


def test_old_nights_are_pruned_and_nothing_else(site):
    site.write("keep = 1", command("c", "true"))
    support.devrun("--", "true", cwd=site.folder)
    by_hand = site.latest
    site.run(status=0)
    linked = site.latest
    (site.history / "pinned").symlink_to(linked)
    site.write(
        "keep = 1", command("c", "test ! -e slow || { rm slow; touch waits; until test -e go; do sleep .01; done; }")
    )
    site.run(status=0)
    site.touch("slow")
    slow = site.start()
    support.wait_until((site.folder / "waits").exists)
    running = site.latest
    site.run(status=0)
    assert set((site.folder / "logs/runs").iterdir()) == {by_hand, linked, running, site.latest}
    site.touch("go")
    assert support.finish(slow).returncode == 0
    assert len(list(site.history.glob("*.jsonl"))) == 4


def test_a_terminal_gets_a_live_display_and_ctrl_c_leaves_reports(site):
    site.write(probe("fail", "wait"))
    arguments = [*support.DEVRUN[1:], "suite", "nightly.toml"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TERM", "xterm")
        patch.delenv("CI", raising=False)
        screen = pexpect.spawn(support.DEVRUN[0], arguments, cwd=site.folder, timeout=support.PATIENCE_S)
    screen.expect(r"1/2, 1 not passed[^\n]*\np  wait")
    screen.sendintr()
    screen.expect(pexpect.EOF)
    assert b"\x1b[?25h" in screen.before, "the cursor is shown again"
    assert screen.wait() == 130
    assert site.statuses() == {"fail": "fail", "wait": "interrupted"}


def test_a_closed_pipe_does_not_cost_the_night(site):
    night = site.write(probe("a", "b")).start()
    night.stdout.close()
    night.stderr.close()
    assert night.wait() == 0
    assert site.night.verdict == "pass"
