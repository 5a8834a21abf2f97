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
    return [
        card for index, card in enumerate(cards) if any(e == str(index) if e.isdigit() else e in card for e in entries)
    ]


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
    assert flag == "-r"
    # What it cannot match it drops, and an empty list means every card.
    cards = [card for card in visible() if card in ",".join(targets).split(",")] or visible()
    use(cards)
    note("reset", cards)
    pause_if_asked("reset")
    habit = open(f"{ROOT}/habit").read() if os.path.exists(f"{ROOT}/habit") else "works"
    if habit == "never-returns":
        signal.pause()
    elif habit == "fails-quietly":
        print("Reset failed.")
    elif habit == "works":
        for card in hung(cards):
            os.remove(f"{ROOT}/hung/{card}")


def health():
    use(visible())
    note("health", visible())
    pause_if_asked("health")
    if hung(visible()):
        sys.exit("the known answer came out wrong")


def begin(kind):
    use(visible())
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
