"""The torch.compile backend on the emulation."""

import pytest
import torch

import ttnn

pytestmark = pytest.mark.slow
aten = torch.ops.aten
TABLE = torch.arange(60.0).view(3, 4, 5) / 7


@pytest.fixture
def backend(device):
    from devrun.ops.index_backend import IndexBackend

    torch.compiler.reset()
    return IndexBackend(device)


def targets(backend):
    return [node.target for graph in backend.graphs for node in graph.graph.nodes if node.op == "call_function"]


def test_only_the_indexing_is_replaced(backend):
    def function(table, rows, columns):
        return table[1:][rows, :, columns].sin() + table[0, 0, 0] + table[rows].sum()

    arguments = TABLE, torch.tensor([[0], [-1]]), torch.tensor([4, 0, -2])
    assert torch.equal(torch.compile(function, backend=backend)(*arguments), function(*arguments))
    assert backend.device_calls == 2
    assert aten.sin.default in targets(backend)
    assert aten.index.Tensor not in targets(backend)


def test_new_indices_and_sizes_are_followed_and_checked(backend):
    compiled, index = torch.compile(lambda table, index: table[index], backend=backend), torch.tensor([0, 1])
    assert torch.equal(compiled(TABLE, index), TABLE[index])
    index[0] = 2
    assert torch.equal(compiled(TABLE, index), TABLE[index])
    for table, other in [(TABLE, torch.tensor([1, 1, 0])), (TABLE[:2], torch.tensor([1, 1, 0])), (TABLE, index)]:
        assert torch.equal(compiled(table, other), table[other])
    assert backend.device_calls == 5
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        compiled(TABLE, torch.tensor([0, 3]))
    assert compiled(TABLE, index[:0]).shape == (0, 4, 5)


def test_unchanged_indices_stay_on_the_device_until_released(backend, device, monkeypatch):
    index = torch.tensor([0, 2])
    compiled = torch.compile(lambda table: table[index], backend=backend)
    compiled(TABLE)
    uploads, from_torch = [], ttnn.from_torch
    monkeypatch.setattr(ttnn, "from_torch", lambda tensor, **rest: uploads.append(tensor) or from_torch(tensor, **rest))
    assert torch.equal(compiled(-TABLE), -TABLE[index])
    assert [tensor.shape for tensor in uploads] == [TABLE.shape]
    backend.release()
    assert ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank == 0


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_view_of_the_result_finds_the_strides_that_torch_gives(backend, dynamic):
    def function(table, index):
        return table.permute(0, 2, 1)[index].permute(0, 2, 1).view(-1)

    index = torch.tensor([2, 0])
    assert torch.equal(torch.compile(function, backend=backend, dynamic=dynamic)(TABLE, index), function(TABLE, index))
    assert backend.device_calls == 1


def test_gradients_reach_a_parameter(backend):
    table, index = torch.nn.Parameter(TABLE.clone()), torch.tensor([2, 2, 0])
    torch.compile(lambda: table[index].sum(), backend=backend)().backward()
    assert table.grad[:, 0, 0].tolist() == [1, 0, 2]
    assert backend.device_calls == 1


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
def test_a_type_that_the_device_would_round_is_left_to_torch_with_a_warning(backend, dtype):
    table, index = (TABLE.double() * 2**40 + 1).to(dtype), torch.tensor([1])
    with pytest.warns(UserWarning, match=f"left to torch: the device has no {dtype}"):
        assert torch.equal(torch.compile(lambda t, i: t[i], backend=backend)(table, index), table[index])
    assert backend.device_calls == 0


def test_a_mask_is_lowered_where_torch_compiles_it(backend):
    mask = torch.tensor([True, False, True, True])
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(lambda table, mask: table[:, mask] + 1, backend=backend, fullgraph=True)
        for each in (mask, ~mask, mask & ~mask):
            assert torch.equal(compiled(TABLE, each), TABLE[:, each] + 1)
    assert backend.device_calls == 2
