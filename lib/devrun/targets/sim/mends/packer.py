"""The packers. Wolfpine's find the right addresses, but ignore ReLU and accumulation, and lack several formats."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator
from typing import Any

from framework.pe.tensix import backend
from framework.pe.tensix.backends.backend_base import DataFormat
from framework.pe.tensix.util import DataFormatConversions as Convert

from .block_floats import BLOCK, VALUES_PER_BYTE, encode

ROW = 16
RELU, RELU_ABOVE_THRESHOLD, RELU_UP_TO_THRESHOLD = 1, 2, 3
NOT_MODELLED = ("Exp_threshold_en", "Downsample_rate", "Source_interface_selection")


def rectify(bits: int, size: int, mode: int, threshold: int) -> int:
    """Floats without a sign are ordered as their bits are. The threshold is the top 16 of those."""
    threshold <<= 8 * size - 16
    if bits >> 8 * size - 1 or (mode == RELU_ABOVE_THRESHOLD and bits <= threshold):
        return 0
    return min(bits, threshold) if mode == RELU_UP_TO_THRESHOLD else bits


def accumulate(old: int, new: int, data_format: int) -> int:
    """Rounded to nearest, with ties to even."""
    if data_format == DataFormat.BF16:
        bits = accumulate(old << 16, new << 16, DataFormat.FP32)
        return bits + 0x7FFF + (bits >> 16 & 1) >> 16
    if data_format != DataFormat.FP32:
        raise NotImplementedError(f"the packer's accumulation in {DataFormat(data_format).name}")
    total = ctypes.c_float(sum(struct.unpack("<2f", struct.pack("<2I", old, new))))  # unlike struct, may overflow
    return int.from_bytes(bytes(total), "little")


class Packer(backend.PackerUnit):  # type: ignore[misc]
    def __init__(self, owner: Any) -> None:
        super().__init__(owner)
        self._values_written = [0] * len(self.packerI)

    def getConfigValue(self, state: int, key: str, words: int = 1) -> Any:
        """Wolfpine refuses to find the address of blocks. They start where bf16 would, and are made from it."""
        value = self.backend.getConfigValue(state, key, words)
        return DataFormat.BF16 if key.endswith("Out_data_format") and value in VALUES_PER_BYTE else value

    def handle_pacr(self, instruction: Any, thread: int, fields: dict[str, int]) -> None:
        state = self.backend.getThreadConfigValue(thread, "CFG_STATE_ID_StateID")
        flush, zeros, chosen = fields["Flush"] & 1, fields["ZeroWrite"] & 1, fields["PackSel"]
        for number in self.participating_packers(chosen):
            if self.packerI[number].datastreamNeedsNewAddr:
                self._values_written[number] = 0
        step, other_thread = fields["AddrMode"], fields["OvrdThreadId"]
        self.generate_input_address(state, thread, flush, zeros, step, chosen, other_thread)
        self.generate_output_address(state, thread, chosen, flush, fields["Last"], step, other_thread)
        for number in self.participating_packers(chosen):
            packer = self.packerI[number]
            for name in NOT_MODELLED:
                if self._setting(state, number, name):
                    raise NotImplementedError(f"the packer's setting {name}")
            values = [0] * packer.inputNumDatums if zeros else list(self._read(state, number))
            if mode := self.getConfigValue(state, "STACC_RELU_ApplyRelu") & 3:
                threshold = self.getConfigValue(state, "STACC_RELU_ReluThreshold")
                values = [rectify(bits, packer.outBytes, mode, threshold) for bits in values]
            self._write(state, number, values)
            self._values_written[number] += len(values)

    def _read(self, state: int, number: int) -> Iterator[int]:
        packer, dst = self.packerI[number], self.backend.getDst()
        masks, rows_in_plane = self.edge_masks_for_pacr(state, number)
        fetch = dst.getDst32b if packer.readDst32b else dst.getDst16b
        for place in range(packer.inputNumDatums):
            row, column = divmod(packer.inputSourceAddr + place, ROW)
            shown = masks[(self._values_written[number] + place) // ROW % rows_in_plane] >> column & 1
            yield self._convert(state, packer, fetch(row, column)) if shown else 0

    def _convert(self, state: int, packer: Any, raw: int) -> int:
        source, target, wide = packer.inDataFormat, packer.outDataFormat, packer.readDst32b
        if source == target == DataFormat.UINT16:
            return raw >> 16 if wide else raw
        if source == DataFormat.BFP8_b:
            bits = Convert.FP32InDstToFP32(raw) if wide else Convert.BF16InDstToBF16(raw) << 16
            return (bits + 0x10000) >> 17 << 1  # on its own, each value is first rounded to 7 significant bits
        return self.formatConversion(state, source, target, raw, wide)

    def _write(self, state: int, number: int, values: list[int]) -> None:
        memory, packer, done = self.backend.addressable_memory, self.packerI[number], self._values_written[number]
        data_format, size = self._setting(state, number, "Out_data_format"), packer.outBytes
        start = packer.byteAddress
        if self._setting(state, number, "Pack_L1_Acc"):
            old = struct.iter_unpack("<I" if size == 4 else "<H", memory.read(start + done * size, len(values) * size))
            values = [accumulate(bits, new, data_format) for (bits,), new in zip(old, values, strict=True)]
        if data_format not in VALUES_PER_BYTE:
            memory.write(start + done * size, b"".join(bits.to_bytes(size, "little") for bits in values))
            return
        data_at = start + BLOCK * self._setting(state, number, "Exp_section_size")
        for place in range(0, len(values), BLOCK):
            data, shared = encode(values[place : place + BLOCK], data_format)
            memory.write(start + (done + place) // BLOCK, bytes([shared]))
            memory.write(data_at + (done + place) // VALUES_PER_BYTE[data_format], data)

    def _setting(self, state: int, number: int, name: str) -> int:
        return self.backend.getConfigValue(state, self.getIPackerConfig(number, 4, 1, 8) + name)
