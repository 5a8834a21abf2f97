// Reads its own L1 over the NoC from an address that is not aligned like the destination.
void kernel_main() {
    const uint32_t buffer = get_write_ptr(0);
    noc_async_read(get_noc_addr(buffer + 1028), buffer, 64);
    noc_async_read_barrier();
}
