// The watcher's thread and the main thread read the simulator over one socket, and can take each other's replies,
// which corrupts the heap. This stands in for tt_SimulationDevice::read_from_device, and lets one read run at a time.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

#define READ_FROM_DEVICE "_ZN19tt_SimulationDevice16read_from_deviceEN2tt3umd9CoreCoordEPvmj"

typedef struct { uint64_t x, y; int type, system; } CoreCoord;
typedef void Read(void *self, CoreCoord core, void *to, uint64_t address, uint32_t size);

Read locked_read __asm__(READ_FROM_DEVICE);

void locked_read(void *self, CoreCoord core, void *to, uint64_t address, uint32_t size) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Read *real_read;
    pthread_mutex_lock(&lock);
    if (!real_read) real_read = (Read *)dlsym(dlopen(DRIVER, RTLD_LAZY | RTLD_NOLOAD), READ_FROM_DEVICE);
    real_read(self, core, to, address, size);
    pthread_mutex_unlock(&lock);
}
