// Fills a circular buffer of one page that no consumer ever pops, then asks for room for another.
void kernel_main() {
    cb_reserve_back(0, 1);
    cb_push_back(0, 1);
    cb_reserve_back(0, 1);
}
