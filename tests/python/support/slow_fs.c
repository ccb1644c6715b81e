// A read-only FUSE file system that mirrors a folder, delays each request, and counts the requests by kind.
//
//   slow_fs SOURCE MOUNT COUNTERS DELAY_IN_MICROSECONDS
//
// COUNTERS is a file of 64-bit integers in the order of `enum counter`. It is mapped, so another process can read the
// counts without making a request. As with NFS, the kernel keeps names for a minute, and keeps a file's pages from one
// open to the next. A listing gives only names and types, so the first use of each name costs a lookup.
#define _GNU_SOURCE
#define FUSE_USE_VERSION 35
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum counter { LOOKUPS, OPENS, LISTINGS, READS, BYTES, COUNTERS };

static int source;
static atomic_llong *counters;
static struct timespec delay;

static void charge(enum counter kind) {
    atomic_fetch_add(&counters[kind], 1);
    if (delay.tv_nsec > 0) nanosleep(&delay, NULL);
}

// Turns a path in the mount into a path relative to `source`.
static const char *in_source(const char *path) { return path[1] == '\0' ? "." : path + 1; }

static void *start(struct fuse_conn_info *connection, struct fuse_config *config) {
    connection->want &= ~FUSE_CAP_READDIRPLUS;
    connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
    // The default of 12 would limit the read-ahead of all clients together.
    connection->max_background = 256;
    connection->congestion_threshold = 256;
    config->entry_timeout = 60;
    config->attr_timeout = 60;
    config->use_ino = 1;
    return NULL;
}

static int look_up(const char *path, struct stat *status, struct fuse_file_info *file) {
    charge(LOOKUPS);
    return fstatat(source, in_source(path), status, 0) == 0 ? 0 : -errno;
}

static int open_file(const char *path, struct fuse_file_info *file) {
    charge(OPENS);
    int descriptor = openat(source, in_source(path), O_RDONLY);
    if (descriptor < 0) return -errno;
    file->fh = descriptor;
    file->keep_cache = 1;
    return 0;
}

static int read_file(const char *path, char *bytes, size_t size, off_t offset, struct fuse_file_info *file) {
    charge(READS);
    ssize_t moved = pread(file->fh, bytes, size, offset);
    if (moved < 0) return -errno;
    atomic_fetch_add(&counters[BYTES], moved);
    return moved;
}

static int close_file(const char *path, struct fuse_file_info *file) {
    close(file->fh);
    return 0;
}

static int list(const char *path, void *page, fuse_fill_dir_t add, off_t offset, struct fuse_file_info *file,
                enum fuse_readdir_flags flags) {
    charge(LISTINGS);
    DIR *directory = fdopendir(openat(source, in_source(path), O_RDONLY));
    if (directory == NULL) return -errno;
    struct dirent *entry;
    while ((entry = readdir(directory)) != NULL) {
        struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
        add(page, entry->d_name, &status, 0, 0);
    }
    closedir(directory);
    return 0;
}

int main(int count, char **words) {
    if (count != 5) {
        fputs("usage: slow_fs SOURCE MOUNT COUNTERS DELAY_IN_MICROSECONDS\n", stderr);
        return 2;
    }
    source = open(words[1], O_RDONLY | O_DIRECTORY);
    int counters_file = open(words[3], O_RDWR);
    counters = mmap(NULL, COUNTERS * sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, counters_file, 0);
    if (source < 0 || counters == MAP_FAILED) {
        perror("slow_fs");
        return 1;
    }
    delay.tv_nsec = atol(words[4]) * 1000;
    // By default, a sleep may end 50 microseconds late.
    prctl(PR_SET_TIMERSLACK, 1);
    const struct fuse_operations operations = {
        .init = start, .getattr = look_up, .open = open_file, .read = read_file, .release = close_file, .readdir = list,
    };
    char *options[] = {words[0], "-f", "-o", "ro,max_threads=256,max_idle_threads=256", words[2]};
    return fuse_main(sizeof options / sizeof *options, options, &operations, NULL);
}
