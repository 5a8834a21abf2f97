"""A card, a link or a reset that fails, in the words of tt-metal, tt-umd, tt-kmd, tt-smi and luwen."""

from __future__ import annotations

import re
from functools import partial

from devrun.results.finding import Finding, Kind
from devrun.triage import text
from devrun.triage.rules import Message, Rule, Weight, family, says

_device = partial(family, Kind.DEVICE_INIT)
_RESET = "Reset the card (devrun reset). If it fails again straight after a reset, power-cycle the host."
_RESET_ALL = (
    "Reset all cabled boards together (devrun reset). If it persists, check the cables and the firmware version."
)

_ROUTER_STAGES = {
    r"REMOTE_HANDSHAKE_COMPLETE|0xa1b1c1d1": (
        "The handshake over ethernet completed, so those links are up, but the routers on the chip did not sync.",
        "Suspect the fabric configuration, or a recent change to the runtime.",
    ),
    r"LOCAL_HANDSHAKE_COMPLETE|0xa2b2c2d2": (
        "Both handshakes completed, so those links are up, but a router never became ready for traffic.",
        "Suspect the fabric configuration, or a recent change to the runtime.",
    ),
    r"STARTED|0xa0b0c0d0": ("A router started, and got no answer from the other end of its link.", _RESET_ALL),
}


def _router_sync(message: Message) -> Finding:
    """The stage that the slowest router reached says whether the links are to blame."""
    reached = re.search(r"stage: (\w{1,40})", message.match[0]) or re.search(r"got (0x\w{8})", message.match[0])
    stage = next((told for name, told in _ROUTER_STAGES.items() if reached and re.fullmatch(name, reached[1])), None)
    meaning, advice = stage or ("A router did not start, or the log does not say how far it came.", _RESET_ALL)
    finding = Finding(Kind.DEVICE_INIT, f"The fabric did not come up. {meaning}", advice, advice == _RESET_ALL)
    return says(finding)(message)


def _chip_start(message: Message) -> Finding:
    """luwen lists each part of the chip, and leaves it to the reader to see which is short."""
    listed = " ".join([message.match[0], *message.after])
    parts = re.findall(r"(\w{1,12}) Status: (?:(?!Status)\D){0,100}(\d{1,3}) out of (\d{1,3}) init", listed)
    late = ", ".join(f"{part} ({ready} of {count} ready)" for part, ready, count in parts if ready != count)
    explanation = f"The chip did not finish starting{': ' * bool(late)}{late}."
    return Finding(Kind.DEVICE_INIT, explanation, _RESET, reset=True, evidence=message.quoted)


def _kernel_driver(message: Message) -> Finding:
    explanation = f"The kernel driver (tt-kmd){text.OWN_WORDS}{text.quote(message.match['words'])}"
    return Finding(Kind.DEVICE_INIT, explanation, f"{text.NO_ADVICE} Read dmesg around it.", evidence=message.quoted)


RULES = (
    _device(
        "A reset did not bring the card back. tt-smi can exit 0 all the same.",
        "See whether lspci -d 1e52: and /dev/tenstorrent still show it, and read dmesg. If one more reset fails too, "
        "power-cycle the host. In a virtual machine the card may have to be attached again.",
        """
        Timeout waiting for device at {} to reappear
        Reset failed.
        Unable to reset board
        Reset failed! Program terminated
        Reset error! Program exited with code
        Config space reset not completed
        didn't go through! Refclk didn't reset
        Error when re-initializing chips
        Error in resetting galaxy
        Failed on last reset
        POST_RESET failed for device
        Post-reset actions did not complete
        Failed to recover WH chip
        Warm reset with recovery exhausted
        Sending reset command failed
        Sending reset ioctl to device {} failed
        Timeout waiting for reset marker
        Cold reset: device {} did not reappear
        Failed to find all {} PCIe devices
        Didn't find all {} chips in /dev/tenstorrent
        Driver not loaded with {} devices after
        Expected 32 devices
        evice is unresponsive, cannot reset
        Boot timeout, please power cycle
        """,
    ),
    _device(
        "Nothing was reset: this host cannot reset its cards.",
        "Reboot the host instead.",
        """
        Warm reset is disabled on ARM
        board reset on Arm systems
        """,
    ),
    _device(
        "The card does not answer on the PCIe bus: it is hung, was reset under the process, or has left the bus.",
        _RESET,
        """
        Read 0x{} the board should be reset
        Read 0x{} you should reset the board
        read returned all-1s; device gone
        Do not have communication with {}
        """,
        reset=True,
    ),
    _device(
        "The chip's NoC or a transfer to the chip is stuck, most often because a kernel hung.",
        _RESET,
        """
        NOC{} appears hung
        NOC{} is hung on
        NOC is likely hung
        Memory barrier timed out after {}
        DMA timeout
        MMIO per-op timeout
        TLB index {} did not read back
        """,
        reset=True,
    ),
    Rule(
        (b"Chip initialization failed", b"Could not initialize chip"),
        r"(?:Chip initialization failed|Could not initialize chip: [^{]).*",
        _chip_start,
        lines_after=8,
    ),
    _device(
        "The chip's management firmware (ARC) does not answer, or did not start.",
        _RESET + " After that, check the firmware version.",
        """
        Timed out after waiting {} ARC
        Timed out after waiting {} for arc core
        Timed out while waiting {} for ARC to respond
        Timeout waiting for ARC
        Timeout waiting for space in ARC message queue
        Timeout waiting for SMBus telemetry
        Timed out waiting for FW telemetry
        ARC startup error at core {}
        Firmware startup error {}
        ARC core {} failed to start
        not currently safe to communicate with ARC
        ARC FW encountered an error during boot
        ARC FW has not yet booted
        ARC watchdog has triggered
        due to FW not running
        Failed to send ARC message for A0
        Device is not initialized: arc_fw postcode
        Failed to get harvesting masks with exit code
        Failed to get AICLK value with exit code
        Failed to set {} state to {} with exit code
        """,
        reset=True,
    ),
    _device(
        "The chip's DRAM did not finish training.",
        _RESET + " If the same channel always fails, suspect the board or its firmware.",
        """
        DRAM training {}out after {}
        DRAM training failed
        for DRAM to finish training
        Failed to retrain DRAM core
        """,
        reset=True,
    ),
    Rule((b"Fabric Router Sync",), r"Fabric Router Sync: Timeout after \d.*", _router_sync),
    _device(
        "An ethernet core does not answer, most often because an earlier run left it hung.",
        _RESET_ALL,
        """
        Timed out while waiting for active ethernet core {}
        Timeout waiting for Ethernet core service
        Timed out waiting for ETH heartbeat on {}
        ETH core heartbeat check failed
        waiting for eth base firmware ready
        eth base firmware not ready on core
        Read invalid heartbeat signature
        Unexpected ERISC Response Flags
        Did not receive expected command from remote
        """,
        reset=True,
    ),
    Rule(
        (b"ETH training timed", b"Ethernet training not"),
        r"(?:ETH training timed out after \d(?!.*Continuing)|Ethernet training not complete on \d).*",
        says(Finding(Kind.DEVICE_INIT, "An ethernet link did not finish training.", _RESET_ALL, reset=True)),
    ),
    _device(
        "The chips are not linked as expected: a link or a chip is down, or the mesh descriptor does not fit.",
        "Compare the links that tt-metal's test_system_health lists with the descriptor, and with the cards in "
        "TT_VISIBLE_DEVICES. If links have gone missing, reset all cabled boards and check the cables.",
        """
        could not fit in the discovered physical topology
        not found in control plane chip mapping
        Expected {} eth links from physical chip
        Expected {} eth channels on M
        Expected connections to exist for M
        Did not find chip for mesh row
        Did not find edge with expected number
        Not enough active fabric eth channels
        Detected ethernet connections did not match
        Couldn't find paired remote chip
        Physical chip id not found for eth coord
        Physical Discovery Error
        Connections found in {} but missing in
        Inter-mesh routing validation failed
        Unable to bind the intermesh connections
        cannot have a downed link
        are absent from the live cluster
        No possible mesh shape found
        is not connected to any MMIO capable chip
        Closest MMIO capable chip not found
        Board {} chips, but expected {} chips
        has link error on eth port
        Ethernet link errors detected
        """,
    ),
    _device(
        "An ethernet link between hosts was seen from one end only, and is not used.",
        "If the mesh then does not fit or hangs, reset the boards of both hosts and check that cable.",
        "Physical Discovery Warning: {}",
        weight=Weight.SYMPTOM,
    ),
    _device(
        "The kernel driver refused a request. The card may have been reset under the process, or have left the bus.",
        "Read dmesg, and see whether tt-smi -ls still shows the card. Then start the process again.",
        """
        TENSTORRENT_IOCTL_GET_{} failed
        TENSTORRENT_IOCTL_{} failed on device {}: No such device
        Query mappings failed on device {}
        """,
    ),
    family(
        Kind.OTHER,
        "This rank gave up waiting for another, which may have failed first.",
        "Read the other ranks' output for an earlier error, and check that all make the same calls in the same order.",
        """
        One or more hosts may have failed
        Controller likely failed
        Operation cancelled due to timeout on another rank
        Timed out trying to establish a socket connection
        """,
    ),
    _device(
        "The number of boards that answered is not the one that tt-topology expects.",
        "Compare both numbers with the boards that the machine has, and with tt-smi -ls. Its guess can be wrong.",
        "NOT ALL{}DETECTED!, detected",
    ),
    _device(
        "The runtime could not start its firmware on the cores, most often because an earlier run left them hung.",
        _RESET,
        "Device {} init: failed to initialize FW",
        reset=True,
    ),
    _device(
        "Cores did not finish while the device was being opened or closed. After a hang this is only a consequence.",
        _RESET,
        """
        Timeout ({} ms) waiting for physical cores to finish
        Timeout waiting for cores to finish
        """,
        reset=True,
    ),
    _device(
        "Cores were found in a state that the runtime does not expect, most often left by an earlier process.",
        "If the run went on, that was harmless. Otherwise reset the card (devrun reset).",
        "Read unexpected run_mailbox value",
        reset=True,
        weight=Weight.SURVIVABLE,
    ),
    _device(
        "The PCIe link to a card reported an error or went down.",
        "Check its seating and power, and the link in lspci -vv. A card that has left the bus needs a power cycle.",
        """
        tenstorrent {} PCIe Bus Error
        tenstorrent {} AER:
        tenstorrent {} Unable to change power state
        tenstorrent {}can't change power state
        """,
    ),
    Rule(
        (b"tenstorrent 0", b"tenstorrent: "),
        r"^tenstorrent(?: [\w:.]{12})?: (?!module verif)(?!.*normal for old)"
        r"(?P<words>.{0,200}(?i:fail|error|fault\b(?<!default)|timed? ?out|unsupported|could ?n[o']t|can't|invalid).*)",
        _kernel_driver,
    ),
)
