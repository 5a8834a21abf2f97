"""The address counters of the packers and unpackers."""

from __future__ import annotations

from typing import Any

from framework.pe.tensix import backend


class Miscellaneous(backend.MiscellaneousUnit):  # type: ignore[misc]
    def handle_setadczw(self, instruction: Any, thread: int, fields: dict[str, int]) -> None:
        """Wolfpine sets Z when it is told to set W, which loses half of each tile when int32 is tilized."""
        other_thread, last = divmod(fields["Ch1_Y"], 8)
        counters = self.backend.getADC(other_thread - 1 if other_thread else thread)
        values = [(0, "Z", fields["Ch0_X"]), (0, "W", fields["Ch0_Y"]), (1, "Z", fields["Ch1_X"]), (1, "W", last)]
        for unit_bit, unit in enumerate((*counters.Unpacker, counters.Packers)):
            for value_bit, (channel, name, value) in enumerate(values):
                if fields["CntSetMask"] >> unit_bit & fields["BitMask"] >> value_bit & 1:
                    vars(unit.Channel[channel]).update({name: value, f"{name}_Cr": value})
