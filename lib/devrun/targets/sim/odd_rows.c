// Under slow dispatch the runtime moves a buffer's pages in whole words. A page of any other size, such as a bf16 row
// of odd width, loses its last bytes and overruns the heap. This stands in for the two functions that do it, and runs
// them on a copy whose pages are rounded up. On the device the extra bytes fall into each page's padding.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_SIZE "_ZNK2tt8tt_metal6Buffer9page_sizeEv"
#define NUM_PAGES "_ZNK2tt8tt_metal6Buffer9num_pagesEv"
#define WRITE_PAGES \
    "_ZN2tt8tt_metal6detail34WriteToDeviceInterleavedContiguousERKNS0_6BufferEN4ttsl4SpanIKhLm18446744073709551615EEE"
#define READ_PAGES "_ZN2tt8tt_metal6detail35ReadFromDeviceInterleavedContiguousERKNS0_6BufferEPh"

// The runtime's own function, looked up once.
#define REAL(type, name) \
    ({ static type *found; found ?: (found = (type *)dlsym(dlopen("_ttnncpp.so", RTLD_LAZY | RTLD_NOLOAD), name)); })

typedef uint64_t PageSize(void *buffer);
typedef uint32_t NumPages(void *buffer);
typedef void WritePages(void *buffer, const char *from, size_t size);
typedef void ReadPages(void *buffer, char *to);

PageSize page_size __asm__(PAGE_SIZE);
WritePages write_pages __asm__(WRITE_PAGES);
ReadPages read_pages __asm__(READ_PAGES);

// Both functions begin by asking for the page size. That one answer is replaced.
static __thread uint64_t next_answer;

uint64_t page_size(void *buffer) {
    uint64_t answer = next_answer;
    next_answer = 0;
    return answer ?: REAL(PageSize, PAGE_SIZE)(buffer);
}

static size_t whole_words(size_t bytes) { return (bytes + 3) / 4 * 4; }

void write_pages(void *buffer, const char *from, size_t size) {
    size_t page = page_size(buffer), rounded = whole_words(page);
    char *copy = NULL;
    if (rounded != page) {
        size_t pages = REAL(NumPages, NUM_PAGES)(buffer);
        copy = calloc(pages, rounded);
        for (size_t i = 0; i < pages && i < size / page; i++) memcpy(copy + i * rounded, from + i * page, page);
        next_answer = rounded;
    }
    REAL(WritePages, WRITE_PAGES)(buffer, copy ?: from, size);
    free(copy);
}

void read_pages(void *buffer, char *to) {
    size_t page = page_size(buffer), rounded = whole_words(page);
    if (rounded == page) return REAL(ReadPages, READ_PAGES)(buffer, to);
    size_t pages = REAL(NumPages, NUM_PAGES)(buffer);
    char *copy = calloc(pages, rounded);
    next_answer = rounded;
    REAL(ReadPages, READ_PAGES)(buffer, copy);
    for (size_t i = 0; i < pages; i++) memcpy(to + i * page, copy + i * rounded, page);
    free(copy);
}
