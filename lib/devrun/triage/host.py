"""What the runtime says of its waits, its kernel builds and its traces."""

from __future__ import annotations

import re
from dataclasses import replace

from devrun.results.finding import Finding, Kind
from devrun.triage import ranking, text
from devrun.triage.rules import Message, Rule, SignKind, Weight, family, says

_TIMEOUT = Finding(
    Kind.DISPATCH_TIMEOUT,
    "The runtime gave up waiting for the device. Operations are queued, so the one that hung may have been "
    "launched well before the call that reports it.",
    ranking.NAME_THE_CORE,
    reset=True,
)
_OWN_CODE = (
    " This is the runtime's own code. Unless you changed it, check that sfpi, the runtime's files and its library are "
    "of one release, and clear the kernel cache."
)
_TOO_LARGE = (
    r"section \S{1,60} (?:will not fit in region|LMA \S{1,40} overlaps section).*|region \S{1,60} overflowed by.*"
)
_SHRINK = (
    "Shrink the kernel's code, data or runtime arguments. Under the watcher, set TT_METAL_WATCHER_NOINLINE=1 and "
    "TT_METAL_WATCHER_DISABLE_ETH=1, as --watcher does, and then TT_METAL_WATCHER_DISABLE_DISPATCH=1."
)
LOCK_WAIT = "The driver waited for the lock"
_DEVICE_OPENED = r"devices in cluster completed|AI CLK for device|Watcher (?:log file|attached)|Closing user mode"


def _timeout(message: Message) -> Finding:
    return replace(_TIMEOUT, evidence=message.quoted)


def _timeout_logged(message: Message) -> Finding | None:
    entry = message.entry
    return _timeout(message) if entry.logger == "Metal" or entry.source.startswith("metal_context.") else None


def _lock_wait(message: Message) -> Finding | None:
    if any(re.search(_DEVICE_OPENED, line) for line in message.after):
        return None
    match = message.match
    holder = f"process {match['pid']}" if match["pid"] else "another process"
    return Finding(
        Kind.CONTENTION,
        f"{LOCK_WAIT} {match['lock']}, held by {holder}. That is no hang, and the wait has no "
        "time limit. The process id may be from another container.",
        "Wait for the holder or ask its owner; devrun status lists holders. A reset does not free the lock.",
    )


def _build_failure(message: Message) -> Finding:
    match = message.match
    folder = re.search(r"/(?:firmware/(?:[a-z_]{0,20}risc)|kernels/(\w{1,200})/\d{6})", match.string)
    what = "A kernel or firmware" if not folder else f"The kernel {folder[1]}" if folder[1] else "The firmware"
    is_the_runtimes = folder and (folder[1] or "cq_").startswith(("cq_", "fabric_"))
    finding = Finding(
        Kind.COMPILE,
        f"{what} for {match['risc']} did not build.",
        "Fix the first error that the compiler or linker gave. The card is not at fault."
        + _OWN_CODE * bool(is_the_runtimes),
        risc=text.risc_name(match["risc"]),
    )
    lines = [match.string[match.end() :], *message.after]
    if crash := re.search(r"internal compiler error.*|during (?:GIMPLE|RTL|IPA) pass.*", "\n".join(lines)):
        finding = replace(
            finding,
            explanation=f"The kernel compiler, sfpi, crashed while it built for {match['risc']}.",
            next_step="That is a bug in the compiler. Check that sfpi is the release that this ttnn needs, and report "
            "it with the kernel. Writing that code another way may avoid it.",
            evidence=text.quote(crash[0]),
        )
    elif too_large := re.search(_TOO_LARGE, "\n".join(lines)):
        explanation = f"{what} for {match['risc']} does not fit its processor's memory."
        return replace(finding, explanation=explanation, next_step=_SHRINK, evidence=text.quote(too_large[0]))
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
        r"Timeout detected.*",
        _timeout_logged,
        SignKind.DISPATCH_TIMEOUT,
        sign_needs=r"Metal \| Timeout detected|Timeout detected.{0,384}\(metal_context\.cpp:",
    ),
    Rule(
        (b"Waiting for lock '",),
        r"Waiting for lock '(?P<lock>\w{1,100})' which is currently held(?:.{0,60}PID: (?P<pid>\d{1,10}))?",
        _lock_wait,
        SignKind.LOCK_WAIT,
        lines_after=40,
    ),
    Rule(
        (b"failure -- cmd", b"build failed"),
        rf"(?P<risc>{text.RISC}) (?:\w{{1,12}} failure -- cmd|build failed)",
        _build_failure,
        lines_after=80,
    ),
    family(
        Kind.COMPILE,
        "The program's kernels and arguments do not fit the space that L1 keeps for them.",
        _SHRINK,
        """
        Program size ({}) too large for kernel config buffer
        segment[{} overflows region
        Kernel binary size exceeds
        runtime args targeting kernel {} are too large
        """,
    ),
    Rule(
        (b"will not fit in region", b"overlaps section", b"' overflowed by"),
        _TOO_LARGE,
        says(Finding(Kind.COMPILE, "A kernel or firmware does not fit its processor's memory.", _SHRINK)),
        weight=Weight.SYMPTOM,
    ),
    family(
        Kind.OTHER,
        "The host gave up waiting for the device, or closed it with work still queued. The device may have hung.",
        "Look for an earlier error. If there is none, run again with --watcher to name the core and the kernel.",
        """
        This may indicate a device hang or timeout
        Timeout waiting for device to send acknowledgement
        """,
        weight=Weight.SYMPTOM,
    ),
    family(
        Kind.OTHER,
        "The device profiler's buffers filled up, so its report lacks operations.",
        "Call ttnn.ReadDeviceProfiler more often, or profile fewer operations.",
        "Profiler DRAM buffers were full",
        weight=Weight.HAZARD,
    ),
    family(
        Kind.TRACE,
        "The trace that was asked for does not exist on this device.",
        "Check that it was not released, and that the sub-device manager of its capture is the active one.",
        "Trace instance {} must exist on",
    ),
    family(
        Kind.COMPILE,
        "The kernel compiler, sfpi, is not installed.",
        "Install the sfpi release that this ttnn needs in one of the folders named.",
        "sfpi not found at {}",
    ),
    family(
        Kind.COMPILE,
        "A kernel's source file was not found.",
        "Check the path. A relative one counts from the working folder, TT_METAL_KERNEL_PATH or the runtime's root.",
        "Kernel file {} doesn't exist",
    ),
    family(
        Kind.TRACE,
        "An operation ran for the first time inside a trace capture.",
        "Run each operation once with the same arguments before begin_trace_capture, with the program cache on.",
        "Cannot load new binaries during trace capture",
    ),
    Rule(
        (b"supported during trace", b"state during trace"),
        r"(?:[A-Z][\w -]{1,30} (?:is|are) not supported|Cannot reset worker state) during trace.*",
        says(
            Finding(
                Kind.TRACE,
                "The host wrote, read or synchronized inside a trace capture, which can only record operations.",
                "Move from_torch, to_torch and synchronize_device out of the capture. Run each operation once before "
                "it: a first run writes its kernels to the device.",
            )
        ),
    ),
    family(
        Kind.TRACE,
        "A trace kept in ordinary DRAM collides with buffers that were in use while it was captured.",
        "Give open_device a non-zero trace_region_size, or use less DRAM.",
        "Trace buffer at address {} overlaps",
    ),
    family(
        Kind.TRACE,
        "Buffers were allocated while a trace was live, and its replay may corrupt them. Healthy runs log this too.",
        "If results are wrong, allocate what must last and run every operation once before the capture.",
        "Allocating device buffers is {}due to the existence of an active trace",
        weight=Weight.HAZARD,
    ),
)
