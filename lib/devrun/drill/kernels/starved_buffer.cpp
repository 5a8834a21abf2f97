// Waits for a page that no producer ever pushes.
void kernel_main() { cb_wait_front(0, 1); }
