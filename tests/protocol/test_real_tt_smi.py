"""The real tt-smi's own parser, on the arguments that devrun gives it. Nothing is reset."""

import json
import shlex
import subprocess
import sys

import pytest

from support.cards import Host

READ_ARGUMENTS = """
import json, sys
from tt_smi.device_input import parse_smi_device_input
from tt_smi.tt_smi import parse_args
args = parse_args()  # which answers --version itself
targets = parse_smi_device_input(args.reset)
print(json.dumps([targets.type.name, targets.value, args.no_reinit, args.glx_reset]), file=open("read", "a"))
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_tt_smi_reads_our_arguments_as_exactly_the_cards_meant(tmp_path):
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "tt-smi==6.8.0"], check=True)
    host = Host(tmp_path, cards=3, numbers=[2, 0, 1])
    host.add_program("tt-smi", f'exec {shlex.join([str(python), "-c", READ_ARGUMENTS])} "$@"')
    meant = {"0": ["0000:0b:00.0"], "0000:0C:00.0": ["0000:0c:00.0"], "1,2": ["0000:0a:00.0", "0000:0c:00.0"]}
    for device in meant:
        assert host.devrun("reset", "--device", device).returncode == 0
    assert host.devrun("reset").returncode == 0
    assert "tt-smi 6.8.0" in host.devrun("doctor").stdout
    read = [json.loads(line) for line in (tmp_path / "read").read_text().splitlines()]
    assert read == [["PCI_BDF", cards, False, False] for cards in [*meant.values(), host.addresses]]
