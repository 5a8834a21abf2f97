// A reader that stops one tile short.
void kernel_main() {
    for (uint32_t tile = 1; tile < get_compile_time_arg_val(0); ++tile) {
        cb_reserve_back(0, 1);
        cb_push_back(0, 1);
    }
}
