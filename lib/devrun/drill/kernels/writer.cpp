// Takes the results, and tells the first core when it has them all. That core waits to hear from every one.
void kernel_main() {
    constexpr uint32_t done = get_compile_time_arg_val(1);
    const uint32_t x = get_absolute_logical_x(), y = get_absolute_logical_y();
    for (uint32_t tile = 0; tile < get_compile_time_arg_val(0); ++tile) {
        cb_wait_front(16, 1);
        cb_pop_front(16, 1);
    }
    if (x == 0 && y == 0) {
        noc_semaphore_wait(reinterpret_cast<volatile tt_l1_ptr uint32_t*>(done), 3);
    } else {
        noc_semaphore_inc(get_noc_addr(my_x[0] - x, my_y[0] - y, done), 1);
        noc_async_atomic_barrier();
    }
}
