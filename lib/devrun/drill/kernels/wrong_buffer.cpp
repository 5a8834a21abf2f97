// A reader that fills buffer 1, while the compute kernel waits on buffer 0.
void kernel_main() {
    for (uint32_t tile = 0; tile < get_compile_time_arg_val(0); ++tile) {
        cb_reserve_back(1, 1);
        cb_push_back(1, 1);
    }
}
