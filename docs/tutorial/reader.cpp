// Reads bf16 tiles, and flips the sign of each element.
#include "tiles.h"

void kernel_main() {
    for (uint32_t tile = 0; tile < tile_count(); tile += 1) {
        cb_reserve_back(0, 1);
        read_negated(tile, 1);
        cb_push_back(0, 1);
    }
}
