"""Element-wise calls and matmul: which bits they keep."""

import pytest
import torch

import ttnn

STEP = 2**-7
EXACT_GROUPS = pytest.mark.not_on("emu", reason="the emulation adds all products in float32")
WORDS = pytest.mark.not_on("ttsim-wormhole", reason="ttnn's 32-bit kernels stop it")


def compute(fidelity="HiFi4"):
    return ttnn.WormholeComputeKernelConfig(
        math_fidelity=getattr(ttnn.MathFidelity, fidelity), fp32_dest_acc_en=True, packer_l1_acc=False
    )


def one_core(**changes):
    sizes = {"in0_block_w": 1, "out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": 1, "per_core_N": 1}
    return ttnn.MatmulMultiCoreReuseProgramConfig(
        compute_with_storage_grid_size=ttnn.CoreCoord(1, 1), **sizes | changes
    )


@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
def test_arithmetic_is_within_a_step(put, randn, holds, name):
    a, b = randn(1, 1, 33, 20), randn(1, 1, 33, 20)
    exact = getattr(torch, name)(a.double(), b.double())
    scale = exact.abs() if name == "multiply" else torch.maximum(a.abs(), b.abs()).double()
    result = getattr(ttnn, name)(put(a), put(b))
    assert result.dtype == ttnn.bfloat16
    holds(result, exact, atol=2 * STEP * scale)


def test_the_device_rounds_ties_away_from_zero(put, holds):
    signs = torch.tensor([[1.0, -1.0]]).bfloat16()
    holds(ttnn.add(put(signs), put(signs * STEP / 2)), signs * (1 + STEP))


def test_scalars_rows_and_a_given_output(put, holds):
    values = (torch.arange(2048.0) % 50).view(1, 1, 64, 32).bfloat16()
    tensor = put(values)
    holds(ttnn.multiply(tensor, 2.0), values * 2)
    holds(ttnn.add(tensor, put(values[:, :, :1])), values + values[:, :, :1])
    ttnn.add(tensor, tensor, output_tensor=tensor)
    holds(tensor, values * 2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=WORDS)])
def test_maximum_is_exact(put, randn, holds, dtype):
    a, b = ((randn(32, 40).float() / 3).to(dtype) for _ in range(2))
    holds(ttnn.maximum(put(a), put(b)), torch.maximum(a, b))


@pytest.mark.not_on("ttsim-blackhole", reason="it does not model an instruction of ttnn.minimum")
def test_signs_and_minima_are_exact(put, randn, holds):
    a, b = randn(32, 20), randn(32, 20)
    holds(ttnn.abs(put(a)), a.abs())
    holds(ttnn.neg(put(a)), -a)
    holds(ttnn.relu(put(a)), a.relu())
    holds(ttnn.minimum(put(a), put(b)), torch.minimum(a, b))


def test_short_names_and_operators(device, put, holds):
    values = (torch.arange(1024.0) % 3).view(32, 32).bfloat16()
    x, one = put(values), ttnn.ones((32, 32), layout=ttnn.TILE_LAYOUT, device=device)
    holds(ttnn.sub(ttnn.mul(x, x), one), values * values - 1)
    holds((x + one) * x - one, (values + 1) * values - 1)
    holds(x @ one, values @ torch.ones_like(values))


@WORDS
def test_int32_sums_are_exact(put, holds):
    values = torch.arange(1024, dtype=torch.int32).view(32, 32) * 100_003 - 7
    holds(ttnn.add(put(values), put(values.T.contiguous())), values + values.T)


def test_shapes_that_do_not_broadcast_are_refused(put, randn):
    with pytest.raises(RuntimeError):
        ttnn.add(put(randn(1, 1, 32, 64)), put(randn(1, 1, 32, 96)))


@WORDS
def test_typecast(put, randn, holds):
    values = randn(32, 32)
    wide = ttnn.typecast(put(values), ttnn.float32)
    assert wide.dtype == ttnn.float32
    holds(wide, values)
    thirds = values.float() / 3
    holds(ttnn.typecast(put(thirds), ttnn.bfloat16), thirds, atol=STEP / 2 * thirds.abs())


def test_matmul_with_defaults(put, randn, holds):
    a, b = randn(2, 20, 40), randn(40, 10)
    holds(ttnn.matmul(put(a), put(b)), a.double() @ b.double(), atol=4 * STEP * (a.abs().double() @ b.abs().double()))


@pytest.mark.parametrize(
    ("fidelity", "product"),
    [
        ("LoFi", (1 + 2**-6) * (1 + 2**-4)),
        ("HiFi2", (1 + 2**-6) * (1 + 2**-4 + STEP)),
        ("HiFi3", (1 + 2**-6) * (1 + 2**-4 + STEP) + STEP * (1 + 2**-4)),
        ("HiFi4", (1 + 2**-6 + STEP) * (1 + 2**-4 + STEP)),
    ],
)
def test_fidelity_chooses_the_operand_bits(put, holds, fidelity, product):
    a, b = (put((torch.eye(32) * value).bfloat16()) for value in (1 + 2**-6 + STEP, 1 + 2**-4 + STEP))
    holds(ttnn.matmul(a, b, dtype=ttnn.float32, compute_kernel_config=compute(fidelity)), torch.eye(32) * product)


KEEPS_BITS = pytest.mark.not_on("ttsim-blackhole", reason="ttnn 0.81.1 loses less there than the emulation")


@pytest.mark.parametrize(("in0_block_w", "kept"), [(2, 2**-15), pytest.param(1, 0.0, marks=[WORDS, KEEPS_BITS])])
def test_partial_sums_lose_bits_between_inner_blocks(put, holds, in0_block_w, kept):
    a = torch.zeros(1, 32, 64)
    a[..., 0], a[..., 8], a[..., 32] = 1, 2**-15, -1
    result = ttnn.matmul(
        put(a.bfloat16()),
        put(torch.ones(1, 64, 32).bfloat16()),
        program_config=one_core(in0_block_w=in0_block_w),
        compute_kernel_config=compute(),
    )
    holds(result, torch.full((1, 32, 32), kept))


@pytest.mark.parametrize(("column", "kept"), [(8, 2**-15), pytest.param(7, 0.0, marks=EXACT_GROUPS)])
def test_products_lose_bits_within_a_group_of_eight(put, holds, column, kept):
    a = torch.zeros(32, 32)
    a[:, 0], a[:, column], a[:, 16] = 1, 2**-15, -1
    result = ttnn.matmul(put(a.bfloat16()), put(torch.ones(32, 32).bfloat16()), compute_kernel_config=compute())
    holds(result, torch.full((32, 32), kept))


@pytest.mark.parametrize(
    ("a", "b", "changes"),
    [
        ((2, 32, 64), (2, 32, 32), None),
        ((2, 32, 32), (3, 32, 32), None),
        ((2, 32, 96), (2, 96, 32), {"in0_block_w": 2}),
        ((2, 32, 32), (2, 32, 64), {}),
        ((2, 32, 32), (2, 32, 256), {"per_core_N": 8, "out_subblock_w": 8}),
    ],
)
def test_matmul_refuses_sizes_that_do_not_fit_together(put, randn, a, b, changes):
    config = None if changes is None else one_core(**changes)
    with pytest.raises(RuntimeError):
        ttnn.matmul(put(randn(*a)), put(randn(*b)), program_config=config, compute_kernel_config=compute())
