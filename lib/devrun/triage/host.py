"""What the runtime and the driver say when they fail on the host's side."""

from __future__ import annotations

import re
from dataclasses import replace

from devrun.results.finding import Finding, Kind
from devrun.triage import text
from devrun.triage.rules import Message, Rule, SignKind, says

_TIMEOUT = Finding(
    Kind.DISPATCH_TIMEOUT,
    "The runtime gave up waiting for the device. Operations are queued, so the one that hung may have been "
    "launched well before the call that reports it.",
    "Run again with --watcher to name the core and the kernel. If one operation really takes this long, raise --stall.",
    reset=True,
)
_DEVICE_OPENED = r"devices in cluster completed|AI CLK for device|Watcher (?:log file|attached)|Closing user mode"
_RESET = "Reset the card (devrun reset). If it fails again straight after a reset, power-cycle the host."


def _known(anchors: str, pattern: str, kind: Kind, explanation: str, advice: str, *, reset: bool = False) -> Rule:
    words = tuple(anchor.encode() for anchor in anchors.split("|"))
    return Rule(words, f"(?:{pattern}).*", says(Finding(kind, explanation, advice, reset)))


def _timeout(message: Message) -> Finding:
    return replace(_TIMEOUT, evidence=message.quoted)


def _lock_wait(message: Message) -> Finding | None:
    if any(re.search(_DEVICE_OPENED, line) for line in message.after):
        return None
    match = message.match
    holder = f"process {match['pid']}" if match["pid"] else "another process"
    return Finding(
        Kind.CONTENTION,
        f"The driver waited for the lock {match['lock']}, held by {holder}. That is no hang, and the wait has no "
        "time limit. The process id may be from another container.",
        "Wait for the holder or ask its owner; devrun status lists holders. A reset does not free the lock.",
    )


def _build_failure(message: Message) -> Finding:
    match = message.match
    finding = Finding(
        Kind.COMPILE,
        f"A kernel or firmware for {match['risc']} did not build.",
        "Fix the first error that the compiler or linker gave. The card is not at fault.",
        risc=text.risc_name(match["risc"]),
    )
    lines = [match.string[match.end() :], *message.after]
    pattern = r"(?<!\S)(\S{1,500}?):\d{1,7}(?::\d{1,7})?: (?:fatal |internal compiler )?error: .*|\bld: (?!warning).*"
    error = next(filter(None, (re.search(pattern, line) for line in lines)), None)
    if not error:
        return finding
    # The file may be a header, or one that the build generated around the kernel.
    is_kernel = (error[1] or "").endswith(".cpp") and "chlkc_" not in error[1]
    return replace(finding, evidence=text.quote(error[0]), kernel=error[1] if is_kernel else None)


RULES = (
    Rule(
        (b"TIMEOUT: device timeout",),
        r"TIMEOUT: device timeout(?:, potential hang| in fetch queue wait).*",
        _timeout,
        SignKind.DISPATCH_TIMEOUT,
    ),
    # Any program may print these two words, so they count only from the runtime's logger.
    Rule(
        (b"Timeout detected",),
        r"(?:(?<=Metal \| )|(?=.{0,400}\(metal_context\.cpp:))Timeout detected.*",
        _timeout,
        SignKind.DISPATCH_TIMEOUT,
    ),
    Rule(
        (b"Waiting for lock '",),
        r"Waiting for lock '(?P<lock>\w{1,100})' which is currently held(?:.{0,60}PID: (?P<pid>\d{1,10}))?",
        _lock_wait,
        SignKind.LOCK_WAIT,
        lines_after=40,
    ),
    _known(
        "Sysmem mapped at",
        "Sysmem mapped at unexpected NOC address",
        Kind.CONTENTION,
        "Another process, probably a stale one, holds the card's host memory.",
        "Find it with devrun status, and have its owner end it. A reset does not help.",
    ),
    Rule(
        (b"failure -- cmd", b"build failed"),
        rf"(?P<risc>{text.RISC}) (?:\w{{1,12}} failure -- cmd|build failed)",
        _build_failure,
        lines_after=80,
    ),
    _known(
        "too large for kernel config|overflows region",
        r"Program size \(\d{1,20}\) too large for kernel config buffer|segment\[\d{1,3}\] .{0,60}overflows region",
        Kind.COMPILE,
        "The program's kernels and arguments do not fit the space that L1 keeps for them.",
        "Shrink the kernels or their runtime arguments. Under the watcher, set TT_METAL_WATCHER_NOINLINE=1 and "
        "TT_METAL_WATCHER_DISABLE_ETH=1, as --watcher does, and then TT_METAL_WATCHER_DISABLE_DISPATCH=1.",
    ),
    _known(
        "sfpi not found",
        "sfpi not found at [^{]",
        Kind.COMPILE,
        "The kernel compiler, sfpi, is not installed.",
        "Install the sfpi release that this ttnn needs in one of the folders named.",
    ),
    _known(
        "load new binaries during",
        "Cannot load new binaries during trace capture",
        Kind.TRACE,
        "An operation ran for the first time inside a trace capture.",
        "Run each operation once with the same arguments before begin_trace_capture, with the program cache on.",
    ),
    _known(
        "supported during trace|state during trace",
        r"(?:[A-Z][\w -]{1,30} (?:is|are) not supported|Cannot reset worker state) during trace",
        Kind.TRACE,
        "The host wrote, read or synchronized inside a trace capture, which can only record operations.",
        "Move from_torch, to_torch and synchronize_device out of the capture. Run each operation once before it: "
        "a first run writes its kernels to the device.",
    ),
    _known(
        "Trace buffer at address",
        r"Trace buffer at address \w{1,20} overlaps",
        Kind.TRACE,
        "A trace kept in ordinary DRAM collides with buffers that were in use while it was captured.",
        "Give open_device a non-zero trace_region_size, or use less DRAM.",
    ),
    _known(
        "should be reset|should reset the| ARC |failed to initialize FW"
        "|DRAM training|Chip initializ|Memory barrier timed",
        r"Read 0x\w{1,16} (?:over|from) PCIe?\b.{0,60}(?:should be reset|should reset the board)|NOC\d appears hung"
        r"|Timed out after waiting \d{1,12} \w{1,8} for (?:device \d{1,4} )?ARC|Device \d{1,4} init: failed to init"
        r"|DRAM training (?:for channel \d{1,4} )?timed out after \d|Chip initialization failed"
        r"|Timeout waiting for ARC (?:msg|telemetry)|Memory barrier timed out after \d",
        Kind.DEVICE_INIT,
        "The chip does not answer, most often because an earlier run left it hung.",
        _RESET,
        reset=True,
    ),
    _known(
        "thernet core |ETH training timed|Fabric Router Sync|for ETH heartbeat",
        r"Timed out while waiting for active ethernet core [^{]|ETH training timed out after \d(?!.*Continuing)"
        r"|Timeout waiting for Ethernet core service|Fabric Router Sync: Timeout after \d"
        r"|Timed out waiting for ETH heartbeat on device ASIC ID: \w",
        Kind.DEVICE_INIT,
        "An ethernet core did not come up, most often because an earlier run left it hung.",
        "Reset all cabled boards together (devrun reset). If it persists, check the cables and the firmware version.",
        reset=True,
    ),
    _known(
        "waiting for physical cores",
        r"Timeout \(\d{1,12} ms\) waiting for physical cores to finish",
        Kind.DEVICE_INIT,
        "Cores did not finish while the device was being opened or closed. After a hang this is only a consequence.",
        _RESET,
        reset=True,
    ),
    _known(
        "No chips detected",
        "No chips detected in the cluster",
        Kind.DEVICE_INIT,
        "The driver found no card.",
        "Check /dev/tenstorrent, TT_VISIBLE_DEVICES and, in a container, --device. devrun doctor looks at these.",
    ),
    _known(
        "no huge page mount|Mapping a hugepage failed|Failed to pin pages|numanode_mask",
        r"no huge page mount found|Mapping a hugepage failed|Failed to pin pages for hugepage"
        r"|Did not find physical_device_id: \d{1,4} in numanode_mask",
        Kind.DEVICE_INIT,
        "The host's huge pages, through which it talks to the card, are missing or not usable.",
        "Set up 1 GB huge pages on the card's NUMA node, and mount /dev/hugepages-1G into any container. "
        "A reset does not help.",
    ),
)
