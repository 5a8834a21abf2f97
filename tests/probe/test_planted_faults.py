"""The checks catch real kinds of bug, say what they are, and leave clean ops alone."""

import runpy

import pytest

from support import ROOT, fault_matrix
from support.planted_faults import FAULTS, RACE_LOOP, probe


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_by_its_check_with_a_message_that_points_to_it(run_probe, name):
    fault = FAULTS[name]
    result = run_probe(probe, "--case", name, "--loop", RACE_LOOP if name == "rare_race" else 1)
    assert (result.status, result.lines[-1], result.row["status"]) == (1, "FAILED", "fail")
    assert fault_matrix.first_failure(result.row) == fault.check
    assert fault.words in result.reasons[fault.check]
    assert f"{name} failed {fault.check}" in result.err
    assert fault.words in result.err


def test_two_paths_that_disagree_fail_their_own_check_too(run_probe):
    assert run_probe(probe, "--case", "prepared_weights").row["raw_equal"] is False


def test_a_rare_race_needs_the_loop(run_probe):
    assert run_probe(probe, "--case", "rare_race", "--no-time").status == 0


def assert_every_check_passes(result):
    assert result.status == 0, result.err
    assert {check["status"] for row in result.rows for check in row["checks"].values()} == {"pass"}


def test_without_their_faults_the_ops_pass_every_check(run_probe):
    assert_every_check_passes(run_probe(probe, "--clean", "--no-time"))


@pytest.mark.slow
def test_clean_ops_pass_on_100_seeds(run_probe):
    up_samplers = runpy.run_path(str(ROOT / "probes/probe_upk.py"))["probe"]
    for seed in range(100):
        assert_every_check_passes(run_probe(probe, "--clean", "--no-time", "--seed", seed))
        assert_every_check_passes(run_probe(up_samplers, "--small", "--seed", seed))


@pytest.mark.slow
def test_the_docs_carry_the_matrix_as_it_is_measured():
    assert fault_matrix.table() in (ROOT / "docs/accuracy.md").read_text()
