import pytest
import torch

from devrun.opcheck import weights
from devrun.reference import Call, Format, HostTensor, lookup


def drawn(*shape):
    return HostTensor(
        torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16(), Format.BFLOAT16
    )


@pytest.mark.parametrize("stored_as", [Format.BFLOAT16, Format.BFLOAT8_B])
@pytest.mark.parametrize(
    "call",
    [
        Call("ttnn.matmul", (drawn(2, 5, 64), drawn(2, 64, 200))),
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
