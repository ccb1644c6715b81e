/* Stands in for libcuda and libcufile: two devices in the host's memory. It logs each copy to `gpu.log`. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct { int error, cuda_error; } status;
typedef struct { int kind; union { int fd; void *address; } handle; const void *operations; } description;

static const status fine = {0, 0};
static __thread intptr_t context;

static void note(const char *what, size_t len) {
    int log = open("gpu.log", O_WRONLY | O_CREAT | O_APPEND, 0666);
    dprintf(log, "%s %ld %zu\n", what, (long)context - 1, len);
    close(log);
}

int cuInit(unsigned flags) { return flags != 0 ? 1 : getenv("NO_GPU") ? 100 : 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal >= 2; }
int cuDevicePrimaryCtxRetain(intptr_t *made, int device) { *made = device + 1; return 0; }
int cuCtxSetCurrent(intptr_t chosen) { context = chosen; return 0; }
/* The driver aligns to 256 bytes only. */
int cuMemHostAlloc(char **memory, size_t len, unsigned flags) {
    if (flags || posix_memalign((void **)memory, 4096, len + 256)) return 1;
    *memory += 256;
    return 0;
}
int cuMemAlloc_v2(void **memory, size_t len) { return !context || posix_memalign(memory, 4096, len); }
int cuMemFreeHost(char *memory) { if (memory) free(memory - 256); return 0; }
int cuMemFree_v2(void *memory) { free(memory); return 0; }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t len) { note("copy", len); memcpy(to, from, len); return !context; }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t len) { memcpy(to, from, len); return !context; }

static int opens;
status cuFileDriverOpen(void) { return opens++ ? (status){5026, 0} : fine; }
status cuFileDriverClose_v2(void) { opens--; return fine; }
__attribute__((destructor)) static void check_closed(void) { if (opens) _exit(99); }
status cuFileBufRegister(void *memory, size_t len, int flags) { return memory && len && !flags ? fine : (status){5012, 0}; }
status cuFileBufDeregister(void *memory) { return memory ? fine : (status){5012, 0}; }
status cuFileHandleRegister(intptr_t *handle, description *file) {
    *handle = file->handle.fd;
    return file->kind == 1 ? fine : (status){5022, 0};
}
void cuFileHandleDeregister(intptr_t handle) { (void)handle; }

/* A mapping, like the real direct path, goes past `read`. */
ssize_t cuFileRead(intptr_t handle, char *memory, size_t len, off_t offset, off_t memory_offset) {
    struct stat file;
    note("read", len);
    if (getenv("COMPATIBLE")) return pread(handle, memory + memory_offset, len, offset);
    if (fstat(handle, &file) || offset >= file.st_size) return 0;
    char *whole = mmap(NULL, file.st_size, PROT_READ, MAP_SHARED, handle, 0);
    if (len > (size_t)(file.st_size - offset)) len = file.st_size - offset;
    memcpy(memory + memory_offset, whole + offset, len);
    munmap(whole, file.st_size);
    return len;
}
