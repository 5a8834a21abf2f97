// Trips an assert. Without the watcher an assert is compiled out, and this kernel just returns.
void kernel_main() { ASSERT(get_write_ptr(0) == 0); }
