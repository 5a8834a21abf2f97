// Moves tiles between DRAM and circular buffer 0. The arguments are the input's address, the result's, and the count.
#pragma once
constexpr uint32_t tile_bytes = 2048;

inline uint32_t tile_count() { return get_common_arg_val<uint32_t>(2); }

inline uint64_t address(uint32_t argument, uint32_t tile) {
    return InterleavedAddrGen<true>{get_common_arg_val<uint32_t>(argument), tile_bytes}.get_noc_addr(tile);
}

inline void read_negated(uint32_t first, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
        noc_async_read(address(0, first + i), get_write_ptr(0) + i * tile_bytes, tile_bytes);
    }
    noc_async_read_barrier();
    auto* pairs = reinterpret_cast<volatile uint32_t*>(get_write_ptr(0));
    for (uint32_t i = 0; i < count * tile_bytes / 4; ++i) {
        pairs[i] = pairs[i] ^ 0x80008000;
    }
}

inline void write_result(uint32_t first, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
        noc_async_write(get_read_ptr(0) + i * tile_bytes, address(1, first + i), tile_bytes);
    }
    noc_async_write_barrier();
}
