"""What Wolfpine alone gets wrong. sim_sweep.py has many more calls, which take too long for every change."""

from pathlib import Path

import pytest

import support
from support.real_ttnn import run_script

pytestmark = pytest.mark.sim


def sweep(folder, names, *options):
    command = ["python", Path(__file__).with_name("sim_sweep.py"), *names]
    result = support.devrun("--target", "sim", *options, "--", *command, cwd=folder)
    verdicts = [line for line in result.stdout.splitlines() if line.startswith("swept ")]
    assert (result.returncode, len(verdicts)) == (0, len(names)), "\n".join([*verdicts, result.stderr])


def test_matmuls_that_multicast_on_either_noc_are_right_and_the_watcher_accepts_them(tmp_path):
    sweep(tmp_path, ["matmul-64x32x32", "matmul-32x32x64", "matmul-32x32x96"], "--watcher")


def test_softmax_and_the_other_mended_operations_are_right(tmp_path):
    names = [
        "softmax-tile",  # SFPLOADMACRO
        "matmul-summed-in-L1-bfloat16",
        "reshape-one-tile",  # after a program that gave arguments to every core
        "linear-relu",  # in the packer
        "topk-indices",
        "typecast-int32-bfloat16",
        "typecast-uint16-uint32",
        "typecast-bfloat4_b-bfloat16",
        "add-bfloat4_b",
    ]
    sweep(tmp_path, names)


def test_a_multicast_reaches_its_sender_only_when_asked_to_and_an_inline_write_arrives(tmp_path):
    (tmp_path / "writes.cpp").write_text("""
        void kernel_main() {
            constexpr uint32_t from = 0x80000, to = 0x80040;
            auto& sent = *reinterpret_cast<volatile uint32_t*>(from);
            auto arrived = reinterpret_cast<volatile uint32_t*>(to);
            const uint32_t low = noc_index ? 2 : 1, high = noc_index ? 1 : 2;
            const uint64_t all_four = get_noc_multicast_addr(low, low, high, high, to);
            sent = 7, arrived[0] = arrived[1] = arrived[2] = 0;
            noc_async_write_multicast(from, all_four, 16, 3);
            noc_async_write_barrier();
            ASSERT(arrived[0] == 0);
            noc_async_read(get_noc_addr(2, 2, to), to, 16);
            noc_async_read_barrier();
            ASSERT(arrived[0] == 7);
            sent = 8;
            noc_async_write_multicast_loopback_src(from, all_four, 16, 4);
            noc_async_write_barrier();
            ASSERT(arrived[0] == 8);
            noc_inline_dw_write(get_noc_addr(to + 4), 0x11223344);
            noc_async_write_barrier();
            ASSERT(arrived[0] == 8 && arrived[1] == 0x11223344 && arrived[2] == 0);
        }
    """)
    result = run_script("sim", tmp_path, "run_kernel('writes.cpp')", "--watcher", "--stall=20")
    assert result.returncode == 0, result.stderr


def test_the_faster_cores_do_what_wolfpines_own_do(tmp_path):
    script = Path(__file__).with_name("sim_instructions.py")
    result = support.devrun("--target", "sim", "--", "python", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 15_000
