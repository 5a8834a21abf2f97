"""A staged host with cards: the driver's files under DEVRUN_SYSROOT, a tt-smi stand-in and a health check."""

import json
import os
import shlex
import sys
from pathlib import Path

import support

STAND_IN = Path(__file__).with_name("card_stand_in.py")
BOARD_CODES = {"n150": 0x18, "n300": 0x14, "p100a": 0x43, "p150a": 0x40, "p300c": 0x46, "galaxy-wormhole": 0x35}
MACHINES = {
    "n150": {"cards": 1, "board": "n150"},
    "n300": {"cards": 1, "board": "n300"},
    "t3k": {"cards": 4, "board": "n300", "numbers": [2, 3, 0, 1]},
    "p150": {"cards": 4, "board": "p150a", "numbers": [1, 2, 3, 0]},
    "p300": {"cards": 4, "board": "p300c"},
    "galaxy": {"cards": 32, "board": "galaxy-wormhole"},
}
"""For `Host(folder, **MACHINES[name])`. A card is a PCI device, so a p300 is two, and an n300 one."""


def add_package(site, name, version, source=""):
    module = name.replace("-", "_")
    for folder in (module, f"{module}-{version}.dist-info"):
        (site / folder).mkdir(parents=True)
    (site / module / "__init__.py").write_text(source)
    (site / f"{module}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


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
        (device / "subsystem_device").write_text(f"{BOARD_CODES[board]:#06x}\n")
        bus = int(address.split(":")[1], 16)
        serial = f"{BOARD_CODES[board]:07X}{bus // 2 if board.startswith('p300') else bus:09X}"
        telemetry = {"tt_card_type": board, "tt_serial": serial, "tt_aiclk": 1000, "tt_fw_bundle_ver": "19.2.0.0"}
        for name, value in telemetry.items():
            (attributes / name).write_text(f"{value}\n")
        (self.root / "sys/class/tenstorrent" / attributes.name).symlink_to(attributes)
        (self.root / f"dev/tenstorrent/{number}").touch()
        (self.root / f"proc/driver/tenstorrent/{number}").mkdir(parents=True)
        self.set_holders(number)

    def pci_folder(self, index):
        return self.root / "sys/bus/pci/devices" / self.addresses[index]

    def kill_telemetry(self, index):
        """As the driver shows a chip that answers every read with all ones."""
        [attributes] = self.pci_folder(index).glob("tenstorrent/*")
        (attributes / "tt_card_type").write_text("unknown\n")
        (attributes / "tt_serial").write_text("F" * 16 + "\n")

    def install_ttnn(self, version, source="raise SystemExit('ttnn was imported')"):
        """A package of that name and version, for every Python that devrun starts."""
        site = self.folder / "site"
        add_package(site, "ttnn", version, source)
        add_package(site, "torch", "2.0")
        self.env["PYTHONPATH"] = str(site)
        self.env["DEVRUN_PYTHON"] = sys.executable
        return site

    def mark_file(self, index=0):
        return self.root / f"var/tmp/devrun/{self.addresses[index]}.card"

    def set_holders(self, number, *pids):
        (self.root / f"proc/driver/tenstorrent/{number}/pids").write_text("".join(f"{pid}\n" for pid in pids))

    def add_program(self, name, shell_line):
        program = self.root / "bin" / name
        program.write_text(f"#!/bin/sh\n{shell_line}\n")
        program.chmod(0o755)

    def set_habit(self, habit):
        """How tt-smi behaves from now on: `works`, `fails-quietly`, `no-effect` or `never-returns`.

        `old-cpld` is a Galaxy that only a tray reset cures, and `old` is release 4.1.2.
        """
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
