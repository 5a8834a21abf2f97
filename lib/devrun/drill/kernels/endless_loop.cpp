// Spins in the kernel's own code, where no waypoint says what it waits for.
void kernel_main() {
    auto* flag = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(get_write_ptr(0));
    *flag = 0;
    while (*flag == 0) {
    }
}
