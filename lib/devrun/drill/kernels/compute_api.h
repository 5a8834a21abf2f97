// Lets a compute kernel build with old and new releases of ttnn, which differ in their headers and entry point.
#pragma once
#if __has_include("api/compute/common.h")
#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/tile_move_copy.h"
ALWI void start_copying(uint32_t from, uint32_t to) {
    compute_kernel_hw_startup(from, to);
    copy_init(from);
}
#else
#include "compute_kernel_api/eltwise_unary/eltwise_unary.h"
#include "compute_kernel_api/tile_move_copy.h"
ALWI void start_copying(uint32_t from, uint32_t to) { unary_op_init_common(from, to); }
void kernel_main();
namespace NAMESPACE {
void MAIN { kernel_main(); }
}  // namespace NAMESPACE
#endif

ALWI void copy_first_tile(uint32_t from, uint32_t to) {
    tile_regs_acquire();
    copy_tile(from, 0, 0);
    tile_regs_commit();
    tile_regs_wait();
    pack_tile(0, to);
    tile_regs_release();
}
