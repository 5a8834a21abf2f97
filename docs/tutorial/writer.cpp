// Writes the tiles that the reader brings.
#include "tiles.h"

void kernel_main() {
    for (uint32_t tile = 0; tile < tile_count(); tile += 1) {
        cb_wait_front(0, 1);
        write_result(tile, 1);
        cb_pop_front(0, 1);
    }
}
