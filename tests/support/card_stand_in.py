"""Everything that touches a staged card: tt-smi with its bad habits, a health check, and workloads."""

import fcntl
import json
import os
import signal
import sys
import time

ROOT = os.environ["DEVRUN_SYSROOT"]
PCI = f"{ROOT}/sys/bus/pci/devices"


def note(kind, cards):
    with open(f"{ROOT}/journal", "a") as journal:
        journal.write(json.dumps([kind, cards]) + "\n")


def visible():
    cards = sorted(card for card in os.listdir(PCI) if os.path.isdir(f"{PCI}/{card}/tenstorrent"))
    if "TT_VISIBLE_DEVICES" not in os.environ:
        return cards
    entries = [entry for entry in os.environ["TT_VISIBLE_DEVICES"].split(",") if entry]
    for entry in entries:
        if not entry.isdigit() and not any(entry in card for card in cards):
            sys.exit(f"BDF pattern in TT_VISIBLE_DEVICES: {entry} did not match any devices.")
    return [
        card for index, card in enumerate(cards) if any(e == str(index) if e.isdigit() else e in card for e in entries)
    ]


def opened_by_ttnn():
    """The visible cards, unless ttnn would refuse so many of their kind."""
    cards = visible()
    kinds = {open(path).read().strip() for card in cards if os.path.exists(path := f"{PCI}/{card}/subsystem_device")}
    counts = {"0x0043": (1,), "0x0040": (1, 2, 4, 8), "0x0046": (2, 4)}.get(",".join(kinds), (len(cards),))
    if len(cards) not in counts and not os.path.exists(os.environ.get("TT_MESH_GRAPH_DESC_PATH", "")):
        sys.exit("TT_FATAL: Custom fabric mesh graph descriptor path must be specified for CUSTOM cluster type")
    return cards


def use(cards):
    """Notes an overlap if anyone else, a reset included, is on one of these cards until this process ends."""
    for card in cards:
        try:
            fcntl.flock(os.open(f"{PCI}/{card}/vendor", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note("overlap", [card])


def hung(cards):
    return [card for card in cards if os.path.exists(f"{ROOT}/hung/{card}")]


def pause_if_asked(step):
    if os.environ.get("PAUSE_IN") == step:
        with open(f"{ROOT}/paused", "w") as marker:
            marker.write(str(os.getpid()))
        signal.pause()


def tt_smi(flag, *targets):
    habit = open(f"{ROOT}/habit").read() if os.path.exists(f"{ROOT}/habit") else "works"
    if flag == "--version":
        print("4.1.2" if habit == "old" else "6.8.0")
    elif flag == "-glx_reset":
        reset_trays()
    else:
        assert flag == "-r"
        # What it cannot match it drops, and an empty list means every card.
        reset([card for card in visible() if card in ",".join(targets).split(",")] or visible(), habit)


def reset_trays():
    """Reaches every chip, whatever is visible, and brings back those that the driver has lost."""
    visible()
    cards = sorted(os.listdir(PCI))
    use(cards)
    note("tray reset", cards)
    for card in cards:
        if os.path.exists(f"{PCI}/{card}/lost"):
            os.rename(f"{PCI}/{card}/lost", f"{PCI}/{card}/tenstorrent")
    for card in hung(cards):
        os.remove(f"{ROOT}/hung/{card}")
    if len(visible()) != 32:
        sys.exit("Driver not loaded with 32 devices after 100 seconds... giving up")


def reset(cards, habit):
    use(cards)
    note("reset", cards)
    pause_if_asked("reset")
    if habit == "never-returns":
        signal.pause()
    elif habit in ("fails-quietly", "old-cpld"):
        print("Reset failed.")
    elif habit == "works":
        for card in hung(cards):
            os.remove(f"{ROOT}/hung/{card}")


def health():
    use(opened_by_ttnn())
    note("health", visible())
    pause_if_asked("health")
    if hung(visible()):
        sys.exit("the known answer came out wrong")


def begin(kind):
    use(opened_by_ttnn())
    if hung(visible()):
        note("started on a hung card", hung(visible()))
    if kind != "work":
        for card in visible():
            open(f"{ROOT}/hung/{card}", "w").close()
    note(kind, visible())


def work(gate=None):
    begin("work")
    print("ready", flush=True)
    while gate and not os.path.exists(gate):
        time.sleep(0.01)


def hang():
    begin("hang")
    pause_if_asked("command")
    os.system(os.environ["TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"])
    signal.pause()


def break_and_crash():
    begin("crash")
    os.kill(os.getpid(), signal.SIGKILL)


globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
