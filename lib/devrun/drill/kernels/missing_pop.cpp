// A compute kernel that never pops its input, so the reader runs out of room.
#include "compute_api.h"

void kernel_main() {
    start_copying(0, 16);
    for (uint32_t tile = 0; tile < get_compile_time_arg_val(0); ++tile) {
        cb_wait_front(0, 1);
        cb_reserve_back(16, 1);
        copy_first_tile(0, 16);
        cb_push_back(16, 1);
    }
}
