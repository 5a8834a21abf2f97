// Negates a bf16 tensor in DRAM, one tile at a time, by flipping each sign bit.
void kernel_main() {
    constexpr uint32_t tile_bytes = 2048;
    const auto argument = [](int index) { return get_common_arg_val<uint32_t>(index); };
    const InterleavedAddrGen<true> source = {.bank_base_address = argument(0), .page_size = tile_bytes};
    const InterleavedAddrGen<true> result = {.bank_base_address = argument(1), .page_size = tile_bytes};
    const uint32_t tiles = argument(2);
    const uint32_t scratch = get_write_ptr(0);
    volatile uint32_t* pairs = reinterpret_cast<volatile uint32_t*>(scratch);

    for (uint32_t tile = 0; tile < tiles; ++tile) {
        noc_async_read(source.get_noc_addr(tile), scratch, tile_bytes);
        noc_async_read_barrier();
        for (uint32_t i = 0; i < tile_bytes / 4; ++i) {
            pairs[i] = pairs[i] ^ 0x80008000;
        }
        noc_async_write(scratch, result.get_noc_addr(tile), tile_bytes);
        noc_async_write_barrier();
    }
}
