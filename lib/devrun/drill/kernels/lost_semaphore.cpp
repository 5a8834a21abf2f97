// Waits on a semaphore that no other core ever sets. A semaphore is any word of L1, here the start of the buffer.
void kernel_main() {
    auto* semaphore = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(get_write_ptr(0));
    noc_semaphore_set(semaphore, 0);
    noc_semaphore_wait(semaphore, 1);
}
