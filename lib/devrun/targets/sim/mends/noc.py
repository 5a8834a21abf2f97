"""The NoC: its coordinates, multicasts and inline writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from framework.network.alignment import L1_CONGRUENCE
from framework.network.multicast_order import check_corner_order, rectangle_destinations
from framework.network.tt_noc import NUI

Core = tuple[int, int]
Counter = NUI.NUICounters.CounterNames
# Flags of a request.
BYTE_MASK, INLINE, ACKNOWLEDGED, MULTICAST, WITH_SENDER = 1 << 2, 1 << 3, 1 << 4, 1 << 5, 1 << 17
WHOLE_WORD_INCREMENT = 1 << 12 | 31 << 2
"""The one atomic operation that Wolfpine knows, and takes every other for. The two lowest bits choose the word."""


def mend_second_noc(interface: Any, core: Core) -> None:
    """Kernels name workers alike on both NoCs, as a card's translated coordinates let them. Wolfpine mirrors NoC 1."""
    interface.set_translated_coord(core)  # or a kernel that joins its own x with another core's y writes nowhere
    interface.broadcast_corners_descend = True  # a multicast there is written with its high corner first


def refuse_missing_core(noc: int, core: Core) -> None:
    """Wolfpine would drop the writes and read zeros, and the kernel would seem to hang or to be wrong."""
    raise NotImplementedError(f"a transfer on NoC {noc} with the core at {core}, which is not among those simulated")


class Initiator(NUI.RequestInitiator):  # type: ignore[misc]
    def handle_write_transfer(self) -> None:
        if self.ctrl & INLINE and not self.ctrl & MULTICAST:
            self._write_inline()
        elif self.ctrl & (INLINE | BYTE_MASK):
            raise NotImplementedError("a NoC write with a byte mask, or an inline multicast")
        elif self.ctrl & MULTICAST:
            self._multicast()
        else:
            super().handle_write_transfer()

    def handle_atomic_transfer(self) -> None:
        if self.ctrl & MULTICAST or self.at_len_be & ~3 != WHOLE_WORD_INCREMENT:
            raise NotImplementedError("an atomic operation on the NoC other than adding to one core's word")
        super().handle_atomic_transfer()

    def _multicast(self) -> None:
        """Wolfpine always includes the sender, which then waits for ever on one acknowledgement too many."""
        nui = self.nui
        corners = nui.noc_coord_strategy.broadcast_coords(self)
        check_corner_order(*corners, descending=nui.broadcast_corners_descend, noc_number=nui.noc_number)
        self._check_alignment(L1_CONGRUENCE, self.target_addr_low, self.ret_addr_low, path="L1 -> L1 multicast write")
        cores = [core for core in rectangle_destinations(*corners) if core != nui.id_pair or self.ctrl & WITH_SENDER]
        self._send(cores, self.ret_addr_low, nui.attached_memory.read(self.target_addr_low, self.at_len_be))

    def _write_inline(self) -> None:
        """Wolfpine takes it for a plain write, whose registers mean other things."""
        places = [place for place in range(16) if (self.at_len_be | self.at_len_be >> 16) >> place & 1]
        if not places or places[-1] - places[0] >= len(places):
            raise NotImplementedError("an inline NoC write of bytes that are not side by side")
        data = bytes(self.at_data >> 8 * (place % 4) & 0xFF for place in places)
        self._send([self.nui.noc_coord_strategy.target_coord(self)], self.target_addr_low & ~15 | places[0], data)

    def _send(self, cores: Sequence[Core], address: int, data: bytes) -> None:
        nui, transaction, acknowledged = self.nui, self.packet_tag >> 10 & 15, bool(self.ctrl & ACKNOWLEDGED)
        kind = "NONPOSTED" if acknowledged else "POSTED"
        counted = ("CMD_ACCEPTED", f"{kind}_WR_REQ_STARTED", f"{kind}_WR_REQ_SENT")
        nui.nui_counters.increment([Counter[f"NIU_MST_{name}"] for name in counted])
        nui.nui_counters.increment(Counter.NIU_MST_REQS_OUTSTANDING_ID_0 + transaction, len(cores) * acknowledged)
        self.cmd_ctrl = 0
        write = NUI.NoCDataRequest.DataRequestAction.WRITE
        for core in cores:
            number = nui.next_request_seq()
            request = NUI.NoCDataRequest(
                address, write, len(data), nui.id_pair, transaction, data, acknowledged, reply_to=nui, seq=number
            )
            nui.add_outstanding_noc_request(transaction, (self.ctrl & INLINE, acknowledged), number)
            nui.send_to(nui.resolve_destination(core), request)
