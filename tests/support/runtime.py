"""Stands in for tt-metal's watcher inside a test's command: it writes dumps and prints what the runtime prints."""

import ctypes
import itertools
import os
import threading
import time
from pathlib import Path

KERNELS = {0: "blank", 1: "tt_metal/impl/dispatch/kernels/cq_dispatch.cpp", 2: "kernels/reader.cpp"}
KERNELS[3] = "tt_metal/fabric/impl/kernels/edm_fabric/fabric_erisc_router.cpp"
INTERVAL_S = 0.05
IN_ACCESS = 1


def record(x, y, waypoints, state="G", program=7, ids="0|2|0|0|0", device=0):
    where = f"Device {device} worker core(x={x:2},y={y:2}) virtual(x={x + 18},y={y + 18})"
    return f"{where}: {waypoints}  rmsg:D0{state}|BNt h_id:{program:3} smsg:GDDD \nk_ids:{ids}\n"


def stuck(_):
    return record(2, 1, " NTW,CRBW,   W,   W,   W")


def short_operations(number):
    return record(2, 1, " NTW,CRBW,   W,   W,   W", program=number)


def idle(_):
    fabric = "Device 0 acteth core(x= 0,y= 9) virtual(x=18,y=17): NSID,   X,   X,   X,   X  rmsg:H0G|E h_id:  0 \n"
    return record(0, 7, "DAPW,   W,   W,   W,   W", ids="1|0|0|0|0") + fabric + "k_ids:  3\n"


def preloaded(_):
    return record(2, 1, "   R,   R,   R,   R,   R", state="D", ids="2|2|2|2|2")


def dump(number, records, summary=""):
    names = "".join(f"k_id[{index:3}]: {path}\n" for index, path in KERNELS.items())
    return (
        f"-----\nDump #{number} at {number}.000s\n{records}{names}{summary}Dump #{number} completed at {number}.010s\n"
    )


def say(text):
    print(f"2027-01-01 03:00:00.000 | info     |           Metal | {text} (watcher_server.cpp:1)", flush=True)


def log_file(path=None):
    path = Path(path or Path(os.environ["TT_METAL_LOGS_PATH"], "generated/watcher/watcher.log"))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def log_and_await_reading(text):
    path, libc = log_file(), ctypes.CDLL(None)
    with path.open("ab", buffering=0) as log, os.fdopen(libc.inotify_init(), "rb", buffering=0) as readings:
        assert libc.inotify_add_watch(readings.fileno(), bytes(path), IN_ACCESS) >= 0
        log.write(text.encode())
        readings.read(1024)


def watch(scene, path=None, announce=True, mode="w"):
    """Dump `scene(number)` for ever, on a thread."""
    path = log_file(path)
    log = path.open(mode, buffering=1)
    log.write("At 0.001s starting\nAt 0.002s attach device 0\n")
    if announce:
        say(f"Watcher log file: {path}")

    def dump_for_ever():
        for number in itertools.count(1):
            log.write(dump(number, scene(number)))
            if announce:
                say("Watcher checking device 0")
            time.sleep(INTERVAL_S)

    threading.Thread(target=dump_for_ever, daemon=True).start()
