"""Stray writes, on the emulation. test_real_ttnn.py has one by a C++ kernel."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from devrun.probe import Baseline, Input, Trial
from support.planted_faults import run, write_tile

import ttnn


def straying(tiles, into, tile):
    def kernel(x):
        output = run(torch.clone, [x])
        write_tile({"input": x, "output": output}[into], tile)
        return output

    return Trial([Input((32, 32 * tiles))], kernel, lambda x: x)


@pytest.mark.parametrize("tiles", [1, 4, 11, 12, 13, 24])
@pytest.mark.parametrize("into", ["input", "output"])
def test_one_tile_too_far_is_found_wherever_the_banks_put_it(run_probe, tiles, into):
    result = run_probe(straying(tiles, into, tiles), "--no-time")
    assert [check for check, status in result.checks.items() if status != "pass"] == ["no_stray_write"]
    assert result.reasons["no_stray_write"].startswith("the kernel wrote 2048 bytes ")
    assert f"DRAM bank {tiles % 12} at" in result.reasons["no_stray_write"]
    assert into in result.reasons["no_stray_write"]


@pytest.mark.parametrize("into", ["input", "output"])
def test_one_tile_before_the_first_is_found(run_probe, into):
    assert "just before" in run_probe(straying(5, into, -1), "--no-time").reasons["no_stray_write"]


def test_holes_that_the_set_up_left_do_not_part_a_tensor_from_its_guards(run_probe):
    kept = []

    def setup(device, case):
        kept[:] = [ttnn.zeros((384, 32), layout=ttnn.TILE_LAYOUT, device=device) for _ in range(12)][1::2]
        return straying(12, case["into"], 12)

    rows = run_probe(setup, "--no-time", cases=[{"into": "input"}, {"into": "output"}]).rows
    assert [row["checks"]["no_stray_write"]["status"] for row in rows] == ["fail", "fail"]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 30), st.lists(st.tuples(st.integers(1, 40), st.booleans()), max_size=5), st.booleans())
def test_intermediate_tensors_are_never_taken_for_stray_writes(run_probe, tiles, intermediates, tiled):
    def kernel(x):
        kept = []
        for size, keep in intermediates:
            kept += [run(lambda values: values.sum(), [x], (32, 32 * size))] * keep
        return run(torch.clone, [x])

    layout = ttnn.TILE_LAYOUT if tiled else ttnn.ROW_MAJOR_LAYOUT
    assert run_probe(Trial([Input((29, 31 * tiles), layout=layout)], kernel, lambda x: x), "--no-time").status == 0


def test_an_output_that_cannot_be_guarded_is_not_called_guarded(run_probe):
    def over_an_intermediate(x):
        run(lambda values: values.sum(), [x], (320, 320))
        return run(torch.clone, [x])

    for kernel, words in [
        (over_an_intermediate, "in use"),
        (lambda x: ttnn.to_memory_config(x, ttnn.L1_MEMORY_CONFIG), "interleaved in DRAM"),
    ]:
        result = run_probe(Trial([Input((64, 64))], kernel, lambda x: x), "--no-time")
        assert (result.status, result.checks["no_stray_write"]) == (0, "skipped")
        assert words in result.reasons["no_stray_write"]


def test_a_baselines_stray_write_is_not_held_against_the_kernel(run_probe):
    baselines = {into: Baseline(straying(12, into, 12).kernel) for into in ("input", "output")}
    trial = Trial([Input((32, 384))], lambda x: run(torch.clone, [x]), lambda x: x, baselines=baselines)
    assert run_probe(trial, "--no-time").checks["no_stray_write"] == "pass"
