import pytest
import torch

from devrun.opcheck import weights
from devrun.reference import Call, Format, HostTensor, Uncertainty, aggregate, lookup
from devrun.reference.families import attention


def drawn(*shape):
    return HostTensor(
        torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16(), Format.BFLOAT16
    )


@pytest.mark.parametrize("stored_as", [Format.BFLOAT16, Format.BFLOAT8_B])
@pytest.mark.parametrize(
    "call",
    [
        Call("ttnn.matmul", (drawn(2, 5, 64), drawn(2, 64, 200))),
        Call("ttnn.matmul", (drawn(100, 16), drawn(16, 200))),
        Call("ttnn.matmul", (drawn(64, 5), drawn(64, 200)), {"transpose_a": True}),
        Call(
            "ttnn.linear",
            (drawn(5, 64),),
            {"input_tensor_b": drawn(64, 200), "bias": drawn(1, 200), "activation": "gelu"},
        ),
    ],
)
def test_a_product_in_pieces_has_the_values_and_the_bound_of_the_whole(call, stored_as, monkeypatch):
    monkeypatch.setattr(weights, "PIECE", 4096)
    pieces = weights.expected_by_columns(lookup(call.name), call, stored_as)
    [whole] = lookup(call.name).expect(weights.in_float64(call), [stored_as])
    torch.testing.assert_close(pieces.values, whole.values)
    torch.testing.assert_close(pieces.error.bound, whole.error.bound, rtol=1e-3, atol=0)


@pytest.mark.parametrize("mask", [None, drawn(2, 1, 20, 20)])
def test_attention_in_pieces_has_the_values_and_the_bound_of_the_whole(mask, monkeypatch):
    q, k, v = drawn(2, 4, 20, 8), drawn(2, 2, 20, 8), drawn(2, 2, 20, 7)
    name = "ttnn.transformer.scaled_dot_product_attention"
    call = weights.in_float64(Call(name, (q, k, v), {"attn_mask": mask, "is_causal": mask is None}))
    [whole] = lookup(name).expect(call, [Format.BFLOAT16])
    monkeypatch.setattr(attention, "PIECE", 1)
    [pieces] = lookup(name).expect(call, [Format.BFLOAT16])
    tensors = [each.values for each in call.tensors]
    torchs = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=mask is None, enable_gqa=True)
    torch.testing.assert_close(pieces.values, torchs)
    torch.testing.assert_close(pieces.error.bound, whole.error.bound, rtol=1e-3, atol=0)


def test_groups_are_judged_alike_in_pieces(monkeypatch):
    exact, error = drawn(2, 70, 40).values.double(), torch.zeros(2, 70, 40, dtype=torch.float64)
    error[1, 32:64, :32] = 0.05 * exact[1, 32:64, :32]
    allowed = Uncertainty(noise=torch.full_like(exact, 0.01))
    whole = aggregate.worst_group(error, exact, allowed)
    monkeypatch.setattr(aggregate, "_PIECE", 400)
    assert aggregate.worst_group(error, exact, allowed) == whole
    assert whole.where == "tile (1, 1, 0)"
