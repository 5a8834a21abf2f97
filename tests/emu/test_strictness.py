"""What only the emulation does. Where it must agree with real ttnn, the checks are in tests/conformance."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from devrun.emu.memory import Memory
from devrun.emu.spec import Spec
from devrun.emu.strict import NotModelledError
from support import devrun

import ttnn


def ones(device, *shape, layout=ttnn.TILE_LAYOUT):
    return ttnn.from_torch(torch.ones(shape).bfloat16(), layout=layout, device=device)


def test_an_unknown_name_is_refused_by_name_and_points_to_sim(device):
    for owner, name in [(ttnn, "moe"), (device, "dram_grid_size"), (ones(device, 2, 2), "buffer_unique_id")]:
        assert not hasattr(owner, name)
        with pytest.raises(AttributeError, match=rf"does not model ttnn\S*\.{name}.*--target sim"):
            getattr(owner, name)


def test_a_mistyped_name_gets_the_nearest_one():
    with pytest.raises(AttributeError, match="nearest: matmul"):
        ttnn.matmull  # noqa: B018


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: ttnn.matmul(x, x, output_tile=None), "`output_tile=` of ttnn.matmul"),
        (lambda x: ttnn.add(x, x, memory_cofig=None), "`memory_cofig=` of ttnn.add .nearest: memory_config"),
        (lambda x: ttnn.WormholeComputeKernelConfig(dst_full_sync_en=True), "`dst_full_sync_en=`"),
        (lambda x: x[0], "indexing with anything but slices"),
        (lambda x: ttnn.softmax(x, -1, numerically_stable=True), "`numerically_stable=` of ttnn.softmax"),
        (lambda x: ttnn.linear(x, x, activation="swiglu"), "the fused activation swiglu"),
        (lambda x: -x, "operator"),
        (lambda x: x == 0, "operator"),
        (lambda x: ttnn.add(2, x), "first operand"),
        (lambda x: ttnn.Tensor(torch.ones(2), ttnn.bfloat16), "constructor"),
        (lambda x: ttnn.synchronize_device(x.device(), cq_id=1), "second command queue"),
        (lambda x: ttnn.open_device(device_id=1), "second device"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(device, call, named):
    with pytest.raises(NotModelledError, match=f"{named}.*--target sim"):
        call(ones(device, 32, 32))


def test_an_index_outside_the_table_is_refused(device):
    indices = ttnn.from_torch(torch.tensor([[0, 8]]), ttnn.uint32, device=device)
    with pytest.raises(NotModelledError, match="outside its 8 rows"):
        ttnn.embedding(indices, ones(device, 8, 32))


def test_a_view_of_a_deallocated_tensor_is_refused(device):
    tensor = ones(device, 64, 32)
    view = ttnn.reshape(tensor, (2, 32, 32))
    ttnn.deallocate(tensor)
    for use in (ttnn.to_torch, ttnn.clone, lambda x: ttnn.reshape(x, (64, 32))):
        with pytest.raises(RuntimeError, match="deallocated"):
            use(view)


def test_a_closed_device_is_refused(device):
    tensor = ones(device, 32, 32)
    ttnn.close_device(device)
    with pytest.raises(RuntimeError, match="closed"):
        ttnn.to_torch(tensor)


def test_memory_that_was_never_written_is_not_zero(device):
    unwritten = ttnn.clone(ttnn.empty([64, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, device))
    assert ttnn.to_torch(unwritten).min() > 1e38


def test_a_replay_overwrites_what_was_allocated_after_the_capture(device, capsys):
    x = ones(device, 32, 32)
    ttnn.add(x, x)
    trace = ttnn.begin_trace_capture(device)
    ttnn.add(x, x)
    ttnn.end_trace_capture(device, trace)
    victim = ones(device, 32, 32)
    assert "potentially unsafe due to the existence of an active trace" in capsys.readouterr().err
    ttnn.execute_trace(device, trace)
    assert (ttnn.to_torch(victim) == 2).all()
    ttnn.release_trace(device, trace)
    with pytest.raises(RuntimeError, match="must exist"):
        ttnn.execute_trace(device, trace)


def test_a_trace_must_fit_its_region():
    device = ttnn.open_device(device_id=0, trace_region_size=1024)
    try:
        x = ones(device, 32, 32)
        ttnn.clone(x)
        trace = ttnn.begin_trace_capture(device)
        ttnn.clone(ttnn.clone(x))
        with pytest.raises(RuntimeError, match="but only 1024B is allocated for trace region"):
            ttnn.end_trace_capture(device, trace)
    finally:
        ttnn.close_device(device)


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 70), st.booleans()), max_size=12))
def test_live_buffers_never_overlap(requests):
    memory, live = Memory("DRAM", banks=12, bank_bytes=1 << 20), {}
    for mark, (rows, columns, free_oldest) in enumerate(requests):
        spec = Spec((rows, columns), ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT)
        address = memory.allocate(spec)
        memory.raw(address, spec.nbytes)[0].fill_(mark)
        live[mark] = address, spec.nbytes
        if free_oldest:
            memory.free(live.pop(min(live))[0])
    assert all((memory.raw(*place)[0] == mark).all() for mark, place in live.items())


@pytest.mark.slow
@given(st.integers(0, 1 << 30), st.integers(-60, 60))
def test_bfloat8_is_within_a_step_of_its_blocks_largest_value_and_packs_to_itself(seed, exponent):
    values = torch.randn(32, 32, generator=torch.Generator().manual_seed(seed)) * 2.0**exponent

    def through(x):
        return ttnn.to_torch(ttnn.from_torch(x, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT))

    packed = through(values)
    step = values.view(-1, 16).abs().amax(1, keepdim=True).log2().floor().exp2() / 64
    assert ((packed - values).view(-1, 16).abs() <= step).all()
    assert torch.equal(through(packed), packed)


def test_closing_during_a_capture_is_refused_since_real_ttnn_hangs(device):
    ttnn.begin_trace_capture(device)
    with pytest.raises(RuntimeError, match="real ttnn hangs"):
        ttnn.close_device(device)


def test_an_unknown_board_is_refused(monkeypatch):
    monkeypatch.setenv("DEVRUN_CARD_TYPE", "galaxy")
    with pytest.raises(NotImplementedError, match="'galaxy' of DEVRUN_CARD_TYPE, only n150"):
        ttnn.open_device(device_id=0)


def test_releasing_a_trace_does_not_end_its_capture(device):
    tensor, trace = ones(device, 2, 2), ttnn.begin_trace_capture(device)
    ttnn.release_trace(device, trace)
    with pytest.raises(RuntimeError, match="Reads are not supported during trace capture"):
        ttnn.to_torch(tensor)
    ttnn.end_trace_capture(device, trace)


@pytest.mark.slow
def test_a_script_that_calls_what_is_lacking_gets_one_line_at_its_own(tmp_path):
    (tmp_path / "model.py").write_text("import ttnn\n\ndef layer():\n    ttnn.no_such_op()\n\nlayer()\n")
    result = devrun("--target", "emu", "--", "python", "model.py", cwd=tmp_path)
    said = "model.py:4: devrun's emulation does not model ttnn.no_such_op"
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert any("finding" in line and said in line for line in result.stderr.splitlines())
