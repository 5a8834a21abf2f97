"""A staged host with cards: the driver's files under DEVRUN_SYSROOT, a tt-smi stand-in and a health check."""

import json
import os
import shlex
import sys
from pathlib import Path

import support

STAND_IN = Path(__file__).with_name("card_stand_in.py")


class Host:
    """`Host(tmp_path, cards=2).devrun("--", ...)`. `host.env` is all that another process needs to use it."""

    def __init__(self, folder, cards=1, board="n150", numbers=None):
        self.folder = Path(folder)
        self.root = self.folder / "sysroot"
        self.addresses = [f"0000:{0x0A + index:02x}:00.0" for index in range(cards)]
        self.numbers = dict(zip(self.addresses, numbers or range(cards), strict=True))
        for name in ("tmp", "bin", "hung", "dev/tenstorrent", "sys/class/tenstorrent"):
            (self.root / name).mkdir(parents=True)
        for address, number in self.numbers.items():
            self.plug(address, number, board)
        self.add_program("tt-smi", f'exec {shlex.join(self.stand_in("tt-smi"))} "$@"')
        self.env = {
            "DEVRUN_SYSROOT": str(self.root),
            "DEVRUN_HEALTH_CMD": shlex.join(self.stand_in("health")),
            "PATH": f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }

    def plug(self, address, number, board="n150"):
        device = self.root / "sys/bus/pci/devices" / address
        attributes = device / f"tenstorrent/tenstorrent!{number}"
        attributes.mkdir(parents=True)
        (device / "vendor").write_text("0x1e52\n")
        for name, value in {"tt_card_type": board, "tt_aiclk": 1000, "tt_fw_bundle_ver": "19.2.0.0"}.items():
            (attributes / name).write_text(f"{value}\n")
        (self.root / "sys/class/tenstorrent" / attributes.name).symlink_to(attributes)
        (self.root / f"dev/tenstorrent/{number}").touch()
        (self.root / f"proc/driver/tenstorrent/{number}").mkdir(parents=True)
        self.set_holders(number)

    def set_holders(self, number, *pids):
        (self.root / f"proc/driver/tenstorrent/{number}/pids").write_text("".join(f"{pid}\n" for pid in pids))

    def add_program(self, name, shell_line):
        program = self.root / "bin" / name
        program.write_text(f"#!/bin/sh\n{shell_line}\n")
        program.chmod(0o755)

    def set_habit(self, habit):
        """How tt-smi behaves from now on: `works`, `fails-quietly`, `no-effect` or `never-returns`."""
        (self.root / "habit").write_text(habit)

    def stand_in(self, *arguments):
        """A command: `work [GATE_FILE]` uses its cards, `hang` hangs them, `break-and-crash` does so unseen."""
        return [sys.executable, "-I", "-S", str(STAND_IN), *map(str, arguments)]

    def start(self, *arguments, env=None, **popen):
        return support.start(*arguments, cwd=self.folder, env=self.env | (env or {}), **popen)

    def devrun(self, *arguments, env=None, **popen):
        return support.finish(self.start(*arguments, env=env, **popen))

    def journal(self, *kinds):
        """What happened to the cards, in order: (kind, addresses)."""
        path = self.root / "journal"
        entries = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
        return [(kind, cards) for kind, cards in entries if not kinds or kind in kinds]

    def story(self):
        return [kind for kind, _ in self.journal()]

    def states(self):
        return [card["state"] for card in json.loads(self.devrun("status", "--json").stdout)["cards"]]

    @property
    def wrapper_lock(self):
        return self.root / "tmp/tt-device.lock"

    @property
    def wrapper_flag(self):
        return self.root / "tmp/tt-device.dirty"
