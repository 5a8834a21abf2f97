"""Made-up watcher logs and console lines in the runtime's formats."""

KERNELS = {
    0: "blank",
    1: "tt_metal/impl/dispatch/kernels/cq_prefetch.cpp",
    2: "tt_metal/fabric/impl/kernels/edm_fabric/fabric_erisc_router.cpp",
    5: "ops/shift/writer.cpp",
    6: "ops/shift/reader.cpp",
    7: "ops/shift/compute.cpp",
}
IDLE = "GW,W,W,W,W"
START = (
    "At 0.200s starting\nLegend:\n\trmsg(brisc host run message): D/H device/host dispatch; I/G/D init/go/done\n"
    "\tk_ids:<brisc id>|<ncrisc id>|<trisc id> (ID map to file at end of section)\n\nAt 0.201s attach device 0\n"
)


def record(x, y, waypoints=IDLE, *, device=0, launch=None, program=9, ids=(5, 6, 7, 7, 7), kind="worker"):
    """A record of the newest format. The core is running unless its waypoints are those of an idle one."""
    launch = launch or ("D0D" if waypoints == IDLE else "D0G")
    codes = ",".join(f"{code:>4}" for code in waypoints.split(","))
    tail = f"BNT h_id:{program:3} smsg:GGGG" if kind == "worker" else f"E h_id:{program:3}"
    return (
        f"Device {device} {kind} core(x={x:2},y={y:2}) virtual(x={x + 18},y={y + 18}): {codes}  rmsg:{launch}|{tail} \n"
        f"k_ids:{'|'.join(f'{number:3}' for number in ids)}\n"
    )


SERVICES = record(7, 7, "HQW,W,W,W,W", launch="H0G", program=0, ids=(1, 0, 0, 0, 0)) + record(
    0, 9, "NSID,X,X,X,X", launch="H0G", program=0, ids=(2,), kind="acteth"
)


def dump(number, *records, complete=True):
    text = f"-----\nDump #{number} at {number}.000s\n" + "".join(records)
    names = "".join(f"k_id[{key:3}]: {path}\n" for key, path in KERNELS.items())
    return text + names + f"Dump #{number} completed at {number}.050s\n" if complete else text


def log(*states):
    """A log with one dump for each text of records."""
    return START + "".join(dump(number, state) for number, state in enumerate(states, 1))


def logged(message, level="warning", source="watcher_device_reader.cpp:700"):
    return f"2026-06-01 08:00:00.125 | {level:<8} |           Metal | {message} ({source})\n"


CORE = "Device 1 worker core(x= 3,y= 2) virtual(x=21,y=20):"
CONTEXT = "".join(
    map(
        logged,
        [
            "Last waypoint: CWFW,NARW,UPMW,MWDD,   K",
            "While running kernels:",
            " BRISC: ops/shift/writer.cpp",
            " NCRISC: ops/shift/reader.cpp",
            " TRISC0: ops/shift/compute.cpp",
            " TRISC1: ops/shift/compute.cpp",
            " TRISC2: ops/shift/compute.cpp",
        ],
    )
)
BAD_READ = (
    f"{CORE} NCRISC using noc0 tried to unicast read 96 bytes to local L1[0x01b000] from DRAM core w/ virtual coords "
    "0-5 DRAM[addr=0x00002008] (invalid address alignment in NOC transaction)."
)
NOC_FAULT = (
    logged("Watcher detected NOC error and stopped device:")
    + logged(BAD_READ)
    + CONTEXT
    + logged(f"TT_THROW: {BAD_READ}", "critical")
    + "terminate called after throwing an instance of 'std::runtime_error'\n"
    + f"  what():  TT_THROW @ /src/watcher_device_reader.cpp:707: tt::exception\ninfo:\n{BAD_READ}\nbacktrace:\n"
)
TIMEOUT = "TIMEOUT: device timeout, potential hang detected, the device is unrecoverable\n"


def where(finding):
    return finding.kind.value, finding.device, finding.core, finding.risc, finding.waypoint, finding.kernel
