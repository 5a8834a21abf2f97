// A reader that waits for the first result before it pushes the first input.
void kernel_main() {
    cb_wait_front(16, 1);
    for (uint32_t tile = 0; tile < get_compile_time_arg_val(0); ++tile) {
        cb_reserve_back(0, 1);
        cb_push_back(0, 1);
    }
}
