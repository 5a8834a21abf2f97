"""What `devrun doctor` says about a machine with cards."""

import json
import os

import pytest

from support.cards import Host, add_package

pytestmark = pytest.mark.slow


def staged(folder, ttnn="0.81.1", exalens="0.4.1"):
    host = Host(folder, cards=2, numbers=[1, 0])
    site = host.install_ttnn(ttnn)
    (site / "triage").mkdir()
    (site / "triage/triage.py").touch()
    (site / "triage/requirements.txt").write_text("# pinned\ntt-exalens==0.4.1\n")
    if exalens:
        add_package(site, "tt-exalens", exalens)
    return host


def complaints(host, *options):
    report = json.loads(host.devrun("doctor", "--json", *options).stdout)
    ours = [check for check in report["checks"] if check["needed"] or check["subject"] == "tt-triage"]
    return {check["subject"]: f"{check['detail']} -> {check['cure']}" for check in ours if not check["ok"]}


def test_a_current_stack_is_ready_and_nothing_is_imported_or_reset(tmp_path):
    host = staged(tmp_path)
    assert (complaints(host), host.story()) == ({}, [])


def test_each_old_part_is_named_with_its_cure(tmp_path):
    host = staged(tmp_path, ttnn="0.66.0", exalens="0.3.0")
    host.set_habit("old")
    (host.root / "proc/driver/tenstorrent/1/pids").unlink()
    found = complaints(host)
    assert list(found) == ["driver", "ttnn", "reset", "tt-triage"]
    assert "-> upgrade tt-kmd to 2.5.0" in found["driver"]
    assert "0.66.0" in found["ttnn"] and "-> pip install 'ttnn>=0.67.0'" in found["ttnn"]
    assert "4.1.2" in found["reset"] and "'tt-smi>=4.2.0'" in found["reset"]
    assert "tt-exalens 0.4.1 in place of 0.3.0" in found["tt-triage"]


def test_a_plain_install_is_told_how_to_get_what_tt_triage_needs(tmp_path):
    found = complaints(staged(tmp_path, exalens=None))
    assert found["tt-triage"].startswith("it needs tt-exalens")
    assert found["tt-triage"].endswith(f"-m pip install -r {tmp_path}/site/triage/requirements.txt")


def test_a_sites_lines_are_read_and_not_run(tmp_path):
    host = staged(tmp_path)
    assert complaints(host, "--health-cmd", "touch ran", "--reset-cmd", "A=1 touch ran") == {}
    assert not (tmp_path / "ran").exists()
    found = complaints(host, "--health-cmd", "./helth.sh --all", "--reset-cmd", "if then")
    assert "./helth.sh cannot be run" in found["health check"] and "cannot read" in found["reset"]


def test_an_odd_lock_file_is_named(tmp_path):
    host = staged(tmp_path)
    os.mkfifo(host.wrapper_lock)
    assert "tt-device.lock is not a plain file" in complaints(host)["state folder"]
