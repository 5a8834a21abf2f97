// A writer that signals the first core of its own column, not the first core of all.
void kernel_main() {
    constexpr uint32_t done = get_compile_time_arg_val(1);
    const uint32_t y = get_absolute_logical_y();
    for (uint32_t tile = 0; tile < get_compile_time_arg_val(0); ++tile) {
        cb_wait_front(16, 1);
        cb_pop_front(16, 1);
    }
    noc_semaphore_inc(get_noc_addr(my_x[0], my_y[0] - y, done), 1);
    noc_async_atomic_barrier();
}
