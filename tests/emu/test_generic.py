"""generic_op with a stand-in for the kernel."""

import pytest
import torch

from devrun.emu.strict import NotModelledError
from support.emulation import ttnn

COPY = """
def emulate(pages, compile_time_args, common_runtime_args):
    pages[-1].copy_(pages[0].view(pages[-1].shape) * compile_time_args[0] + common_runtime_args[0])
"""


def run(folder, source, result):
    kernel = ttnn.KernelDescriptor(
        kernel_source=str(folder / "copy.cpp"),
        core_ranges=ttnn.num_cores_to_corerangeset(1, ttnn.CoreCoord(1, 1), True),
        compile_time_args=[2],
        runtime_args=[],
        common_runtime_args=[1],
        config=ttnn.ReaderConfigDescriptor(),
    )
    return ttnn.generic_op([source, result], ttnn.ProgramDescriptor(kernels=[kernel], semaphores=[], cbs=[]))


def test_a_stand_in_sees_tiles_face_by_face_with_both_kinds_of_argument(device, tmp_path):
    (tmp_path / "copy_emu.py").write_text(COPY)
    values = torch.arange(32.0 * 64).view(32, 64)
    source = ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, device=device)
    faces = ttnn.to_torch(run(tmp_path, source, ttnn.empty([8, 256], ttnn.float32, device=device)))
    corners = [(top, tile + left) for tile in (0, 32) for top in (0, 16) for left in (0, 16)]
    assert torch.equal(faces, torch.stack([values[y : y + 16, x : x + 16].flatten() for y, x in corners]) * 2 + 1)


@pytest.mark.parametrize("name", ["copy.py", "copy_emu.py"])
def test_a_kernel_without_a_stand_in_is_not_modelled(device, tmp_path, name):
    (tmp_path / name).write_text(COPY if name == "copy.py" else "")
    x = ttnn.empty([1, 1], device=device)
    with pytest.raises(NotModelledError, match=r"copy_emu\.py has a function `emulate`"):
        run(tmp_path, x, x)
