import os
import subprocess
import sys

import pytest

import support
from support.real_ttnn import run_script

HEALTH = ["-m", "devrun.probe.health"]


@pytest.mark.sim
def test_a_healthy_simulator_passes(tmp_path):
    result = support.devrun("--target", "sim", "--", "python", *HEALTH, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "healthy: right sums on all 4 worker cores of 1 device" in result.stdout


@pytest.mark.sim
def test_one_wrong_word_on_one_core_fails_and_names_that_core(tmp_path):
    body = """
        from devrun.probe import health
        add = ttnn.add

        def add_with_a_bad_core(*terms, **options):
            total = add(*terms, **options)
            with open("spoil.cpp", "w") as kernel:
                kernel.write(f"void kernel_main() {{ *(volatile uint32_t*){total.buffer_address() + 512} = 0; }}")
            run_kernel("spoil.cpp", core=(1, 0))
            return total

        ttnn.add, ttnn.open_device = add_with_a_bad_core, lambda device_id: device
        sys.exit(health.main())
    """
    result = run_script("sim", tmp_path, body)
    assert result.returncode == 1
    assert "unhealthy: device 0 gave wrong sums on 1 of 4 cores: (1, 0)\n" in result.stderr


@pytest.mark.dry
def test_its_calls_are_legal_on_the_newest_ttnn_and_a_chip_that_computes_nothing_fails(tmp_path):
    result = support.devrun("--target", "dry", "--", "python", *HEALTH, cwd=tmp_path)
    assert result.returncode == 1
    assert "unhealthy: device 0 gave wrong sums on 64 of 64 cores" in result.stderr


@pytest.mark.slow
def test_the_emulation_is_never_judged(tmp_path):
    result = support.devrun("--target", "emu", "--", "python", *HEALTH, cwd=tmp_path)
    assert result.returncode == 125
    assert "no real ttnn" in result.stderr


def bare_python(folder):
    environ = {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{support.ROOT / 'lib'}"}
    return subprocess.run([sys.executable, "-S", *HEALTH], env=environ, capture_output=True, text=True)


def test_a_python_without_torch_or_ttnn_does_not_condemn_the_card(tmp_path):
    result = bare_python(tmp_path)
    assert result.returncode == 125
    assert "cannot import ttnn and torch" in result.stderr


def opening_raises(error):
    return f"def GetNumAvailableDevices(): return 1\ndef open_device(device_id): raise {error}"


@pytest.mark.parametrize(
    ("ttnn", "status", "words"),
    [
        ("raise SystemExit(1)", 125, "cannot import"),
        ("", 125, "cannot run with this ttnn"),
        (opening_raises("RuntimeError('brisc build failed. Log: ...')"), 125, "build failed"),
        (opening_raises("RuntimeError('sfpi not found at /a or /b')"), 125, "sfpi not found"),
        (opening_raises("RuntimeError('no huge page mount found')"), 125, "huge page"),
        (opening_raises("RuntimeError('NOC0 appears hung\\nbacktrace:\\n --- sfpi')"), 1, "NOC0 appears hung\n"),
        (opening_raises("RuntimeError('Timed out after waiting 1 ms for ARC to respond')"), 1, "ARC"),
        ("def GetNumAvailableDevices(): return 0", 1, "no device"),
    ],
)
def test_trouble_with_the_host_is_told_from_trouble_with_the_device(tmp_path, ttnn, status, words):
    (tmp_path / "torch.py").touch()
    (tmp_path / "ttnn.py").write_text(ttnn)
    result = bare_python(tmp_path)
    assert result.returncode == status
    assert words in result.stderr
