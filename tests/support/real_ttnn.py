"""Scripts for the real ttnn of `sim` and `dry`."""

import textwrap

import support

# Defines `device`, `tile()` and `run_kernel(path, core)`.
PRELUDE = """
import os, sys, torch, ttnn
device = ttnn.open_device(device_id=0)

def tile(values=None):
    values = torch.zeros(32, 32) if values is None else values
    return ttnn.from_torch(values.bfloat16(), layout=ttnn.TILE_LAYOUT, device=device)

def run_kernel(path, core=(0, 0)):
    cores = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(*core), ttnn.CoreCoord(*core))])
    kernel = ttnn.KernelDescriptor(
        kernel_source=os.path.abspath(path), core_ranges=cores, compile_time_args=[], runtime_args=[],
        config=ttnn.WriterConfigDescriptor(),
    )
    ttnn.generic_op([tile(), tile()], ttnn.ProgramDescriptor(kernels=[kernel], semaphores=[], cbs=[]))
"""


def start_script(target, folder, body, *options, env=None):
    (folder / "script.py").write_text(PRELUDE + textwrap.dedent(body))
    return support.start("--target", target, *options, "--", "python", "script.py", cwd=folder, env=env)


def run_script(target, folder, body, *options, env=None):
    return support.finish(start_script(target, folder, body, *options, env=env))


def card_users_shell(folder):
    """Variables of someone who works on a card from a tt-metal checkout. Using any of them would break the run."""
    checkout = folder / "tt-metal"
    (checkout / "ttnn").mkdir(parents=True)
    (checkout / "ttnn/__init__.py").write_text("raise SystemExit('this is the ttnn of the checkout')")
    (folder / "kernel-cache").mkdir()
    return {
        "ARCH_NAME": "blackhole",
        "PYTHONPATH": checkout,
        "TT_MESH_GRAPH_DESC_PATH": checkout / "mesh.yaml",
        "TT_METAL_CACHE": folder / "kernel-cache",
        "TT_METAL_HOME": checkout,
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": checkout / "cluster.yaml",
        "TT_METAL_RUNTIME_ROOT": checkout,
        "TT_VISIBLE_DEVICES": "0000:0a:00.0",
    }
