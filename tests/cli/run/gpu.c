/* Stands in for libcuda and libcufile, with four devices in the host's memory. It logs each copy and read to `gpu.log`.
 *
 * It promises no more than NVIDIA's headers do. Memory is aligned to only 256 bytes, every address must lie in an
 * allocation of the current context, and a read that is not aligned to 4 KiB counts as a POSIX read. Variables of the
 * environment turn on the faults that the tests need. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEVICES = 4, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, BLOCKING_SYNC = 4 };

typedef struct { int error, cuda_error; } status;
typedef struct { int kind; union { int fd; void *address; } handle; const void *operations; } description;
/* The context of pinned host memory is 0. */
typedef struct allocation { char *start; size_t len; intptr_t context; struct allocation *next; } allocation;

static const status fine = {0, 0};
static __thread intptr_t context;
static unsigned context_flags[DEVICES];
static allocation *allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void note(const char *what, size_t len) {
    int log = open("gpu.log", O_WRONLY | O_CREAT | O_APPEND, 0666);
    dprintf(log, "%s %ld %zu\n", what, (long)context - 1, len);
    close(log);
}

static int allocate(char **memory, size_t len, intptr_t owner) {
    allocation *made = malloc(sizeof *made);
    if (!context) return INVALID_CONTEXT;
    if (getenv("NO_MEMORY") || posix_memalign((void **)memory, 4096, len + 256)) return OUT_OF_MEMORY;
    *memory += 256;
    pthread_mutex_lock(&lock);
    *made = (allocation){*memory, len, owner, allocations};
    allocations = made;
    pthread_mutex_unlock(&lock);
    return 0;
}

static allocation *find(const char *memory, size_t len, intptr_t owner) {
    pthread_mutex_lock(&lock);
    allocation *found = allocations;
    while (found && !(found->context == owner && memory >= found->start && memory + len <= found->start + found->len))
        found = found->next;
    pthread_mutex_unlock(&lock);
    return found;
}

static int release(char *memory, intptr_t owner) {
    allocation *found = find(memory, 1, owner);
    if (!found || found->start != memory) abort();
    found->len = 0;
    free(memory - 256);
    return 0;
}

int cuGetErrorName(int code, const char **name) {
    *name = code == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : code == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return !*name;
}
int cuInit(unsigned flags) { return flags != 0 ? INVALID_VALUE : getenv("NO_GPU") ? NO_DEVICE : 0; }
int cuDeviceGetCount(int *count) { *count = DEVICES; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal >= DEVICES; }
int cuDeviceGetName(char *name, int len, int device) { (void)device; snprintf(name, len, "Stand-in"); return 0; }
int cuDeviceGetPCIBusId(char *id, int len, int device) { snprintf(id, len, "0000:%02d:00.0", device); return 0; }
int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags) { context_flags[device] = flags; return 0; }
int cuDevicePrimaryCtxRetain(intptr_t *made, int device) { *made = device + 1; return 0; }
int cuCtxSetCurrent(intptr_t chosen) { context = chosen; return 0; }
int cuMemHostAlloc(char **memory, size_t len, unsigned flags) { note("pin", len); return flags ? INVALID_VALUE : allocate(memory, len, 0); }
int cuMemAlloc_v2(char **memory, size_t len) { return allocate(memory, len, context); }
int cuMemFreeHost(char *memory) { return release(memory, 0); }
int cuMemFree_v2(char *memory) { return release(memory, context); }

/* Only the calls on a thread's own stream exist, and a copy on a context that would spin fails. */
int cuMemcpyHtoD_v2_ptds(char *to, const char *from, size_t len) {
    if (!context || context_flags[context - 1] != BLOCKING_SYNC) return INVALID_CONTEXT;
    if (!find(to, len, context) || !find(from, len, 0)) return INVALID_VALUE;
    note("copy", len);
    memcpy(to, from, len);
    return 0;
}
int cuMemcpyDtoH_v2_ptds(char *to, const char *from, size_t len) {
    if (!context || !find(from, len, context)) return INVALID_VALUE;
    memcpy(to, from, len);
    return 0;
}

static int opens, stats_level;
static _Atomic uint64_t total_reads, posix_reads;

status cuFileDriverOpen(void) { return getenv("DRIVER_ERROR") ? (status){5011, NO_DEVICE} : opens++ ? (status){5026, 0} : fine; }
status cuFileDriverClose_v2(void) { opens--; return fine; }
__attribute__((destructor)) static void check_closed(void) { if (opens) _exit(99); }
status cuFileGetVersion(int *version) { *version = getenv("OLD_CUFILE") ? 1140 : 1200; return fine; }
status cuFileSetStatsLevel(int level) { stats_level = level; return fine; }
status cuFileStatsStart(void) { return fine; }
/* In cufile.h 1.20, the first GPU's `n_total_reads` is at byte 1192, and its `n_posix_reads` at byte 1216. */
status cuFileGetStatsL3(uint64_t *stats) {
    if (stats_level < 3 || getenv("OLD_CUFILE")) abort();
    memset(stats, 0, 5112);
    stats[1192 / 8] = total_reads;
    stats[1216 / 8] = posix_reads;
    return fine;
}
status cuFileBufRegister(char *memory, size_t len, int flags) {
    if (flags || !find(memory, len, context)) return (status){5012, 0};
    return getenv("NO_PINNING") ? (status){5036, 0} : fine;
}
status cuFileBufDeregister(char *memory) { if (!memory || getenv("NO_PINNING")) abort(); return fine; }
status cuFileHandleRegister(intptr_t *handle, description *file) {
    *handle = file->handle.fd;
    if (!(fcntl(file->handle.fd, F_GETFL) & O_DIRECT)) return (status){5019, 0};
    return file->kind == 1 ? fine : (status){5022, 0};
}
void cuFileHandleDeregister(intptr_t handle) { (void)handle; }

/* A mapping, like the real direct path, goes past `read`. With COMPATIBLE=N, one read in N falls back. */
ssize_t cuFileRead(intptr_t handle, char *memory, size_t len, off_t offset, off_t memory_offset) {
    struct stat file;
    memory += memory_offset;
    if (!find(memory, len, context)) return -5014;
    note("read", len);
    uint64_t number = ++total_reads;
    int is_unaligned = ((uintptr_t)memory | len | offset) % 4096 != 0;
    if (is_unaligned || (getenv("COMPATIBLE") && number % atoi(getenv("COMPATIBLE")) == 0)) {
        posix_reads++;
        return pread(handle, memory, len, offset);
    }
    if (fstat(handle, &file) || offset >= file.st_size) return 0;
    char *whole = mmap(NULL, file.st_size, PROT_READ, MAP_SHARED, handle, 0);
    if (len > (size_t)(file.st_size - offset)) len = file.st_size - offset;
    memcpy(memory, whole + offset, len);
    munmap(whole, file.st_size);
    return len;
}
