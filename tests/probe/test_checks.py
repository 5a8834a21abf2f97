"""What a probe can declare, and what its row then says."""

import itertools
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch

from devrun.probe import Baseline, Check, Input, Trial, artifacts, compare, integers, read, timing
from devrun.probe.device import Device
from devrun.probe.error_map import error_map
from devrun.probe.runtime import Runtime
from support.planted_faults import run

import ttnn

COMMON = ["shape", "inputs_unchanged", "no_stray_write", "all_written", "bound"]
COMMON += ["eager_equal", "second_input", "no_leak", "trace_equal"]


def copy(x):
    return run(torch.clone, [x])


def doubled(x):
    return run(lambda values: 2 * values, [x])


def fail(error):
    def raising(*_):
        raise error

    return raising


COPY = Trial([Input((40, 33))], copy, lambda x: x)
WRONG = replace(COPY, kernel=doubled)


def test_a_right_kernel_passes_every_check_and_fills_its_row(run_probe):
    result = run_probe(COPY, "--no-time", "--seed", 7, cases=[{"kind": "a", "in": (2, 3), "cores": None, "_big": 1}])
    assert (result.status, result.lines[1:]) == (0, ["ALL OK"])
    assert result.row == {
        "probe": "probe_x",
        "case": "a-in2x3",
        "target": "emu",
        "board": None,
        "seed": 7,
        "watcher": False,
        "status": "pass",
        "kind": "a",
        "in": [2, 3],
        "cores": None,
        "n": 1320,
        "neq_host_model": 0,
        "bound_kernel": 0,
        "max_err_kernel": 0,
        "mean_err_kernel": 0,
        "max_ulp_kernel": 0,
        "pcc_kernel": 1,
        "eager_equal": True,
        "trace_equal": True,
        "checks": {check: {"status": "pass"} for check in COMMON},
    }


def test_three_eager_calls_and_two_traced_serve_every_check(run_probe):
    calls = []
    run_probe(replace(COPY, kernel=lambda x: calls.append(1) or copy(x)), "--no-time")
    assert len(calls) == 5


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "bfloat8_b", "uint32", "int32"])
def test_the_model_sees_the_values_as_the_device_holds_them(run_probe, dtype):
    seen = []
    values = integers(-(2**30) * (dtype == "int32"), 2**30) if "int" in dtype else None
    trial = Trial([Input((32, 64), getattr(ttnn, dtype), values=values)], copy, lambda x: seen.append(x) or x)
    result = run_probe(trial, "--no-time")
    assert result.checks == dict.fromkeys(COMMON, "pass")
    assert result.row["neq_host_model"] == 0
    assert seen[0].dtype == (np.int64 if values else np.float64)


def test_the_first_inputs_have_both_signs_and_the_second_are_all_negative(run_probe):
    seen = []
    run_probe(replace(COPY, model=lambda x: seen.append(x) or x), "--no-time")
    assert seen[0].min() < 0 < seen[0].max()
    assert seen[1].max() < 0


def test_given_values_are_used_then_shuffled(run_probe):
    seen, given = [], torch.arange(64.0).reshape(2, 32).bfloat16()
    assert run_probe(Trial([Input((2, 32), values=given)], copy, lambda x: seen.append(x) or x)).status == 0
    assert compare(seen[0], given).ok
    assert not compare(seen[1], given).ok
    assert sorted(seen[1].flat) == list(range(64))


def test_inputs_depend_on_seed_and_case_alone(run_probe):
    def first_values(*flags):
        seen = {}

        def setup(device, case):
            return replace(COPY, model=lambda x: (seen.setdefault(case["k"], x[0].tolist()), x)[1])

        run_probe(setup, "--no-time", *flags, cases=[{"k": 1}, {"k": 2}])
        return seen

    both = first_values()
    assert first_values("--skip", "k1") == {2: both[2]}
    assert both[1] != both[2] != first_values("--seed", 1)[2]


def test_a_model_cannot_change_what_the_checks_expect(run_probe):
    result = run_probe(replace(COPY, model=lambda x: np.multiply(x, 2, out=x)))
    assert result.row["status"] == "error"
    assert "read-only" in result.row["error"]


def test_each_of_several_outputs_is_judged_against_its_own_bound(run_probe):
    two = Trial([Input((32, 32))], lambda x: (copy(x), doubled(x)), lambda x: (x, 2 * x + 0.25), lambda x: (0, 0.25))
    result = run_probe(two)
    assert (result.status, result.row["n"], result.row["max_err_kernel"]) == (0, 2048, 0.25)
    assert result.row["mean_err_kernel"] == -0.125
    assert run_probe(replace(two, bound=lambda x: (0.25, 0))).reasons["bound"].startswith("output 1: ")
    assert run_probe(replace(two, model=lambda x: x, bound=0)).checks["shape"] == "fail"


def test_the_host_model_is_counted_and_not_judged(run_probe):
    result = run_probe(replace(COPY, host_model=lambda x: x + (np.arange(33) == 0)))
    assert (result.status, result.row["neq_host_model"]) == (0, 40)


def test_after_a_wrong_shape_nothing_else_is_called_passed(run_probe):
    result = run_probe(replace(COPY, model=lambda x: x[:32]))
    assert result.checks == {**dict.fromkeys(COMMON, "skipped"), "shape": "fail"}
    assert result.row["eager_equal"] is result.row["max_err_kernel"] is result.row["ms_kernel"] is None


OTHER_FORMS = {
    "the type is float32, not bfloat16": lambda y: ttnn.typecast(y, ttnn.float32),
    "the layout is row_major, not tile": lambda y: ttnn.to_layout(y, ttnn.ROW_MAJOR_LAYOUT),
    "the memory is": lambda y: ttnn.to_memory_config(y, ttnn.L1_MEMORY_CONFIG),
}


@pytest.mark.parametrize(("odd", "call"), [(2, "call 2"), (3, "call 3"), (4, "a traced call"), (5, "a traced call")])
@pytest.mark.parametrize("words", OTHER_FORMS)
def test_the_output_has_one_type_layout_and_memory_in_every_call(run_probe, words, odd, call):
    calls = itertools.count(1)

    def kernel(x):
        same = copy(x)
        other = OTHER_FORMS[words](same)
        return other if next(calls) == odd else same

    result = run_probe(replace(COPY, kernel=kernel), "--no-time")
    assert result.row["status"] == "fail"
    assert result.reasons["shape"].startswith(f"{call} gave another kind of tensor than call 1: {words}")
    assert result.row["trace_equal"] is False or odd < 4


def test_a_bound_that_zeros_would_pass_is_no_pass(run_probe):
    result = run_probe(replace(WRONG, bound=100))
    assert (result.status, result.checks["bound"], result.checks["second_input"]) == (1, "fail", "skipped")
    assert "zeros would be within it" in result.err


def test_one_set_of_inputs_that_the_bound_can_judge_is_enough(run_probe):
    result = run_probe(replace(COPY, bound=lambda x: 0 if (x < 0).all() else 100))
    assert (result.status, result.checks["bound"], result.checks["second_input"]) == (0, "skipped", "pass")


def test_inputs_that_cannot_show_a_stale_address_are_no_pass(run_probe):
    result = run_probe(replace(COPY, inputs=[Input((32, 32), values=np.ones((32, 32)))]))
    assert (result.status, result.checks["second_input"]) == (0, "skipped")


def test_a_view_of_the_input_is_not_poisoned(run_probe):
    result = run_probe(replace(COPY, kernel=lambda x: x), "--no-time")
    assert result.checks == {**dict.fromkeys(COMMON, "pass"), "all_written": "skipped", "no_stray_write": "skipped"}


def test_an_op_may_write_every_result_to_one_tensor_of_its_own(run_probe):
    def setup(device, case):
        output = ttnn.empty((40, 33), ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
        same = Check(lambda outcome: compare(read(outcome.outputs[0]), outcome.values[0]))
        return replace(COPY, kernel=lambda x: run(torch.clone, [x], into=output), checks={"same": same})

    checks = run_probe(setup, "--no-time").checks
    assert checks == {**dict.fromkeys([*COMMON, "same"], "pass"), "no_stray_write": "skipped"}


@pytest.mark.parametrize("dtype", ["float32", "bfloat8_b", "uint32"])
def test_an_unwritten_output_is_found_in_any_type(run_probe, dtype):
    def unwritten(x):
        return ttnn.empty(x.shape, x.dtype, x.layout, x.device())

    result = run_probe(Trial([Input((32, 32), getattr(ttnn, dtype), values=integers(1, 99))], unwritten, lambda x: x))
    assert result.reasons["all_written"].startswith("1024 of 1024 elements were never written")


def test_a_true_result_that_equals_the_sentinel_is_not_taken_for_it(run_probe):
    values = np.full((32, 32), 0x5EADBEEF)
    values[0] = 1
    assert run_probe(replace(COPY, inputs=[Input((32, 32), ttnn.uint32, values=values)])).status == 0


def test_a_tensor_in_a_reference_cycle_is_no_leak(run_probe):
    def kernel(x):
        cycle = [copy(x)]
        cycle.append(cycle)
        return copy(x)

    assert run_probe(replace(COPY, kernel=kernel), "--no-time").checks["no_leak"] == "pass"


def test_a_small_leak_is_not_hidden_by_garbage_that_is_freed_meanwhile(run_probe):
    kept = []

    def kernel(x):
        cycle = [copy(x), copy(x)]
        cycle.append(cycle)
        kept.append(copy(x))
        return copy(x)

    assert run_probe(replace(COPY, kernel=kernel), "--no-time").checks["no_leak"] == "fail"


def test_a_faulty_upload_is_not_held_against_the_kernel(run_probe, monkeypatch):
    def losing_a_column(tensor):
        values = ttnn.to_torch(tensor)
        values[:, -1] = 0
        return ttnn.from_torch(values, layout=tensor.layout)

    monkeypatch.setattr(ttnn, "from_device", losing_a_column)
    assert "does not survive the trip to the device and back" in run_probe(COPY).reasons["inputs_unchanged"]


def test_a_kernel_that_frees_its_input_is_told_so(run_probe):
    result = run_probe(replace(COPY, kernel=lambda x: (copy(x), ttnn.deallocate(x))[0]))
    assert result.reasons["inputs_unchanged"] == "the kernel freed input 0"


def test_a_host_round_trip_fails_the_trace_check_and_spares_the_next_case(run_probe):
    def round_trip(x):
        return ttnn.from_torch(ttnn.to_torch(x), layout=x.layout, device=x.device())

    result = run_probe(
        lambda device, case: replace(COPY, kernel=[round_trip, copy][case["k"]]), cases=[{"k": 0}, {"k": 1}]
    )
    assert "cannot be captured in a trace" in result.reasons["trace_equal"]
    assert [(row["status"], row["trace_equal"]) for row in result.rows] == [("fail", False), ("pass", True)]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (True, "pass"),
        (np.True_, "pass"),
        (compare(1, 1), "pass"),
        *((no, "fail") for no in (None, False, "", "why", 1)),
    ],
)
def test_a_probes_own_check_passes_only_by_saying_so(run_probe, answer, status):
    result = run_probe(replace(COPY, checks={"own": Check(lambda outcome: answer)}), "--no-time")
    assert result.checks["own"] == result.row["status"] == status


def test_a_probes_own_check_adds_metrics_or_is_skipped(run_probe):
    def measure(outcome):
        outcome.row["largest"] = np.float32(outcome.values[0].max())
        return compare(read(outcome.outputs[0]), read(outcome.inputs[0]))

    checks = {"own": Check(measure), "other_equal": Check(fail(ValueError()), needs=["no.such_op"])}
    result = run_probe(replace(COPY, checks=checks, metrics={"pieces": 4}), "--no-time")
    assert (result.status, result.row["pieces"], result.row["other_equal"]) == (0, 4, None)
    assert result.row["largest"] > 0
    assert "skipped other_equal (1 in all): the ttnn of emu has no no.such_op" in result.err


def test_a_probes_own_check_cannot_replace_a_common_one(run_probe):
    assert run_probe(replace(WRONG, checks={"bound": Check(lambda outcome: True)})).row["status"] == "error"


def test_baselines_are_measured_beside_the_kernel_and_not_judged(run_probe):
    def on_host(x):
        assert x.storage_type() == ttnn.StorageType.HOST
        return x

    baselines = {"wrong": Baseline(doubled), "host": Baseline(on_host, host=True, must_equal=True)}
    result = run_probe(replace(COPY, baselines=baselines))
    row = result.row
    assert (result.status, row["max_err_host"], row["host_equal"]) == (0, 0, True)
    assert row["max_err_wrong"] > 1
    for key in ("ms_kernel", "ms_wrong", "ms_host"):
        assert len(row["samples"][key]) >= 3
        assert row[key] == min(row["samples"][key]) > 0


@pytest.mark.parametrize(
    ("baseline", "reason"),
    [(Baseline(copy, needs=["nothing"]), "has no nothing"), (Baseline(fail(RuntimeError("Out of Memory"))), "Memory")],
)
def test_a_baseline_that_cannot_run_is_null_with_the_reason(run_probe, baseline, reason):
    result = run_probe(replace(COPY, baselines={"old": baseline}))
    assert result.status == 0
    assert result.row["max_err_old"] is result.row["mean_err_old"] is result.row["ms_old"] is None
    assert reason in result.reasons["baseline_old"]


def test_a_baseline_that_damages_its_input_is_not_held_against_the_kernel(run_probe):
    in_place = Baseline(lambda x: run(lambda values: 0 * values, [x], into=x))
    result = run_probe(replace(COPY, baselines={"first": in_place, "next": Baseline(copy)}), "--no-time")
    assert (result.status, result.row["max_err_next"]) == (0, 0)


@pytest.mark.parametrize("flag", ["--small", "--no-time"])
def test_no_time_is_taken_unless_asked_for(run_probe, flag):
    assert not {"ms_kernel", "samples"} & set(run_probe(COPY, flag).row)


@pytest.mark.parametrize("value", ["2", "0", ""])
def test_never_timed_with_the_watcher_on(run_probe, monkeypatch, value):
    monkeypatch.setenv("TT_METAL_WATCHER", value)
    result = run_probe(COPY)
    assert (result.status, result.row["watcher"], result.row["ms_kernel"]) == (0, True, None)
    assert "the watcher is on" in result.reasons["time"]


@pytest.mark.parametrize(("call_s", "calls"), [(1.0, 10), (1e-4, 50), (1e-6, 200)])
def test_on_a_card_a_timed_trace_has_ten_calls_or_enough_to_measure(monkeypatch, call_s, calls):
    made, traces = [], []

    def trace(device, record, count):
        traces.append(count)
        return real_trace(device, record, count)

    real_trace = Device.trace
    monkeypatch.setattr(Device, "trace", trace)
    monkeypatch.setattr(Device, "_replay", lambda *_: traces[-1] * call_s)
    with Device.opened(Runtime.CARD, {}) as device, device.watched():
        x = ttnn.zeros((32, 32), device=device.handle)
        samples = timing.by_trace(device, lambda x: made.append(1) or copy(x), [x], warmup=5)
    assert (traces[-1], len(made)) == (calls, 5 + sum(traces))
    assert len(samples) >= 3
    assert samples == pytest.approx([1000 * call_s] * len(samples))


def test_a_failing_case_keeps_what_is_needed_to_judge_it_again(run_probe, tmp_path):
    result = run_probe(replace(WRONG, bound=0.5))
    kept = np.load(tmp_path / result.row["artifacts"]["tensors"])
    assert compare(kept["actual"], 2 * kept["input0"]).ok
    again = compare(kept["actual"], kept["expected"], atol=kept["atol"], rtol=float(kept["rtol"]))
    assert result.reasons["bound"] == f"{again}\nrun again op by op, no op was judged"
    assert (tmp_path / result.row["artifacts"]["error_map"]).read_bytes().startswith(b"\x89PNG")


def test_tensors_are_kept_only_up_to_the_limits(run_probe, monkeypatch, tmp_path):
    monkeypatch.setattr(artifacts, "CASE_BYTES", 1320 * 12)
    monkeypatch.setattr(artifacts, "RUN_BYTES", 1320 * 13)
    first, second = run_probe(WRONG, cases=[{"k": 1}, {"case": "long" * 100}]).rows
    assert set(np.load(tmp_path / first["artifacts"]["tensors"])) == {"actual", "expected", "rtol"}
    assert set(second["artifacts"]) == {"error_map"}


def test_a_folder_that_cannot_be_written_costs_the_files_only(run_probe, tmp_path):
    (tmp_path / "artifacts").touch()
    result = run_probe(WRONG)
    assert (result.row["status"], result.row.get("artifacts")) == ("fail", None)
    assert "cannot keep the tensors" in result.err


def colours(png):
    """Decoded by the format's rules, not by the code that wrote it."""
    chunks, at = {}, 8
    while at < len(png):
        (size,) = struct.unpack_from(">I", png, at)
        assert struct.unpack_from(">I", png, at + 8 + size) == (zlib.crc32(png[at + 4 : at + 8 + size]),)
        chunks[png[at + 4 : at + 8]] = png[at + 8 : at + 8 + size]
        at += size + 12
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    indices = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, width + 1)[:, 1:]
    return np.array([chunks[b"PLTE"][at : at + 3].hex() for at in range(0, len(chunks[b"PLTE"]), 3)])[indices]


def test_the_error_map_shows_the_wrong_tile_inside_the_grid():
    expected = np.ones((128, 128))
    actual = expected.copy()
    actual[32:64, 64:96] = 0
    picture = colours(error_map(actual, expected, np.zeros(()), 0))
    pitch = (len(picture) - 1) // 4
    assert set(picture[::pitch].flat) == set(picture[:, ::pitch].flat) == {"8c8c8c"}
    rows, columns = np.nonzero(picture == "d0021b")
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (
        pitch + 1,
        2 * pitch - 1,
        2 * pitch + 1,
        3 * pitch - 1,
    )


@pytest.mark.parametrize("shape", [(), (5,), (1, 100_000), (40_000, 12), (200_000, 1, 1)])
def test_the_error_map_of_any_shape_is_of_a_size_to_look_at_and_hides_no_element(shape):
    actual = np.zeros(shape)
    actual.flat[-1] = np.nan
    picture = colours(error_map(actual, np.zeros(shape), np.zeros(()), 0))
    assert max(picture.shape) < 2000
    assert "6a1b9a" in picture


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Check(bool, needs="values"), r"needs=\['values'\]"),
        (lambda: Check(bool, needs=["value"]), "did you mean 'values'"),
        (lambda: Baseline(copy, needs=["Trace"]), "did you mean 'trace'"),
        (lambda: replace(COPY, inputs=[(32, 32)]), "Input"),
        (lambda: replace(COPY, inputs=Input((32, 32))), "list"),
        (lambda: replace(COPY, checks={"mine": bool}), "Check"),
        (lambda: replace(COPY, baselines={"old": copy}), "Baseline"),
    ],
)
def test_a_mistaken_declaration_is_named_and_never_skipped(declare, words):
    with pytest.raises((TypeError, ValueError), match=words):
        declare()


def test_a_torch_dtype_for_an_input_is_named(run_probe):
    assert "ttnn.bfloat16" in run_probe(replace(COPY, inputs=[Input((32, 32), torch.bfloat16)])).row["error"]


def test_an_equality_that_the_probe_records_as_false_fails_the_case(run_probe):
    result = run_probe(replace(COPY, metrics={"paths_equal": np.False_}))
    assert (result.status, result.row["paths_equal"]) == (1, False)


def test_every_name_can_be_imported_at_once():
    names = {}
    exec("from devrun.probe import *", names)
    assert {"Probe", "Trial", "Input", "compare"} <= set(names)
