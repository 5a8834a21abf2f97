"""Work that Wolfpine repeats in every cycle to no effect. Leaving it out changes no value and no count of cycles."""

from __future__ import annotations

import functools
from types import MappingProxyType, SimpleNamespace
from typing import Any

from framework.pe.tensix.backend import TensixBackend
from framework.pe.tensix.frontend import WaitGate
from framework.pe.tensix.registers import SrcRegister
from framework.pe.tensix.util import TensixConfigurationConstants as Settings
from framework.pe.tensix.util import TensixInstructionDecoder as Decoder


def remember_decodings() -> None:
    decode = Decoder.getInstructionInfo

    @functools.lru_cache(1 << 14)
    def instruction(word: int) -> Any:
        found = decode(word)
        return MappingProxyType(found | {"instr_args": MappingProxyType(found["instr_args"])})

    @functools.cache
    def place(key: str) -> tuple[int, int, int]:
        return Settings.get_addr32(key), Settings.get_mask(key), Settings.get_shamt(key)

    exists, many_words = functools.cache(Settings.exists), TensixBackend.getConfigValue

    def thread_setting(backend: Any, thread: int, key: str) -> int:
        if not exists(key):
            return 0
        index, mask, shift = place(key)
        return (backend.config_unit.threadConfig[thread][index] & mask) >> shift

    def setting(backend: Any, state: int, key: str, words: int = 1) -> Any:
        if words != 1:
            return many_words(backend, state, key, words)
        index, mask, shift = place(key)
        return (backend.config_unit.config[state][index] & mask) >> shift

    Decoder.getInstructionInfo = instruction
    TensixBackend.getThreadConfigValue, TensixBackend.getConfigValue = thread_setting, setting


def shorten_waits_and_clears() -> None:
    note = WaitGate._note_latched_wait

    def note_for_counters(gate: Any, cycle: int) -> None:
        if gate.perf_counters.instrn_running:
            note(gate, cycle)

    def set_source(register: Any, place: tuple[int, int], value: int) -> None:
        register.data[place] = 0xFFFFFFFF if value == -1 else value  # numpy would compose a warning for each -1

    WaitGate._note_latched_wait, SrcRegister.__setitem__ = note_for_counters, set_source


def skip_idle_units(tile: Any) -> None:  # noqa: C901
    """Most of a worker's 27 units have nothing to do in most cycles, and a look costs less than a call."""
    backend, threads, control = tile.tensix_coprocessor.getBackend(), tile.tensix_coprocessor.threads, tile.tile_ctrl
    matrix, scalar, vector, misc, sync, mover, config, packer, *unpackers = backend.getClocks()
    cores, routers, tdma = tile.get_baby_cores(), (tile.noc0_router, tile.noc1_router), tile.tdma

    # In the order of `tile.get_clocks()`. Each condition is that of the unit's `is_clock_idle`.
    def tick(cycle: int) -> None:  # noqa: C901
        if matrix.next_instruction:
            matrix.clock_tick(cycle)
        if scalar.next_instruction or scalar.stalled:
            scalar.clock_tick(cycle)
        if vector.next_instruction or vector._scheduled:
            vector.clock_tick(cycle)
        if misc.next_instruction:
            misc.clock_tick(cycle)
        if sync.next_instruction or sync.blocked_mutex:
            sync.clock_tick(cycle)
        if mover.next_instruction or mover.tdma_commands:
            mover.clock_tick(cycle)
        if config.next_instruction or config.prev_cycle_setc16_or_wrcfg:
            config.clock_tick(cycle)
        if packer.next_instruction:
            packer.clock_tick(cycle)
        for unpacker in unpackers:
            if unpacker.next_instruction or unpacker.blocked or unpacker._deferred_dvalid is not None:
                unpacker.clock_tick(cycle)
        for thread in threads:
            if thread.mop_instruction_fifo:
                thread.mop_expander.clock_tick(cycle)
            if thread.replay_instruction_fifo:
                thread.replay_expander.clock_tick(cycle)
            gate = thread.wait_gate
            if thread.wait_gate_instruction_fifo or gate.latchedWaitInstruction or gate.perf_counters.instrn_running:
                gate.clock_tick(cycle)
        if tdma.command_queue:
            tdma.clock_tick(cycle)
        for core in cores:
            in_reset = int.from_bytes(control.RISCV_DEBUG_REG_SOFT_RESET_0, "little") & core.soft_reset_mask
            if core.soft_active and not in_reset:
                core.run_cycle(cycle)
            elif core.soft_active or not in_reset:
                core.clock_tick(cycle)
        for router in routers:
            if router.noc_requests_to_handle or router.noc_new_requests_to_handle or router.next_arrival is not None:
                router.clock_tick(cycle)

    control.clock_owner.clock_items = [SimpleNamespace(clock_tick=tick)]
