// A FUSE file system that keeps its files in a folder, under the rules that Mountpoint for S3 documents for a mount
// with `--allow-delete`.
//
//   bucket_fs SOURCE MOUNT
//
// Only a new file can be written, only from start to end, and not after a sync. Until it is synced or closed, it can be
// neither opened nor removed. Nothing can be renamed or truncated, and `flock` reaches no other mount.
#define _GNU_SOURCE
#define FUSE_USE_VERSION 35
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <unistd.h>

// A file has this mode while it is being written.
#define UPLOADING 0600
#define UPLOADED 0644

static int outcome(int returned) { return returned < 0 ? -errno : returned; }

// The server runs in SOURCE, and each path starts with a slash.
static const char *relative(const char *path) { return path[1] ? path + 1 : "."; }

static int is_uploading(const char *path) {
    struct stat status;
    return stat(relative(path), &status) == 0 && (status.st_mode & 0777) == UPLOADING;
}

static void *configure(struct fuse_conn_info *connection, struct fuse_config *config) {
    // libfuse would otherwise rename a file that is removed while it is open.
    config->hard_remove = 1;
    config->entry_timeout = 0;
    config->attr_timeout = 0;
    return NULL;
}

static int get_status(const char *path, struct stat *status, struct fuse_file_info *file) {
    return outcome(path ? lstat(relative(path), status) : fstat(file->fh, status));
}

static int create(const char *path, mode_t mode, struct fuse_file_info *file) {
    int descriptor = outcome(open(relative(path), O_WRONLY | O_CREAT | O_EXCL, UPLOADING));
    file->fh = descriptor;
    return descriptor < 0 ? descriptor : 0;
}

static int open_object(const char *path, struct fuse_file_info *file) {
    if ((file->flags & O_ACCMODE) != O_RDONLY || is_uploading(path)) return -EPERM;
    int descriptor = outcome(open(relative(path), O_RDONLY));
    file->fh = descriptor;
    return descriptor < 0 ? descriptor : 0;
}

static int get(const char *path, char *bytes, size_t size, off_t offset, struct fuse_file_info *file) {
    return outcome(pread(file->fh, bytes, size, offset));
}

static int append(const char *path, const char *bytes, size_t size, off_t offset, struct fuse_file_info *file) {
    if (!is_uploading(path)) return -EPERM;
    if (offset != lseek(file->fh, 0, SEEK_END)) return -EINVAL;
    return outcome(write(file->fh, bytes, size));
}

static int finish(const char *path, struct fuse_file_info *file) { return outcome(fchmod(file->fh, UPLOADED)); }

static int sync_object(const char *path, int is_data_only, struct fuse_file_info *file) { return finish(path, file); }

static int release(const char *path, struct fuse_file_info *file) { return outcome(close(file->fh)); }

static int remove_object(const char *path) { return is_uploading(path) ? -EPERM : outcome(unlink(relative(path))); }

static int make_folder(const char *path, mode_t mode) { return outcome(mkdir(relative(path), mode)); }

static int remove_folder(const char *path) { return outcome(rmdir(relative(path))); }

static int list_names(const char *path, void *page, fuse_fill_dir_t add, off_t offset, struct fuse_file_info *file,
                      enum fuse_readdir_flags flags) {
    DIR *folder = path ? opendir(relative(path)) : NULL;
    if (!folder) return -ENOENT;
    for (struct dirent *entry; (entry = readdir(folder));) add(page, entry->d_name, NULL, 0, 0);
    return outcome(closedir(folder));
}

int main(int count, char **words) {
    const struct fuse_operations operations = {
        .init = configure, .getattr = get_status, .create = create, .open = open_object, .read = get, .write = append,
        .flush = finish, .fsync = sync_object, .release = release, .unlink = remove_object, .mkdir = make_folder,
        .rmdir = remove_folder, .readdir = list_names,
    };
    if (count != 3 || chdir(words[1]) != 0) return 2;
    struct fuse_args arguments = FUSE_ARGS_INIT(1, words);
    struct fuse *fuse = fuse_new(&arguments, &operations, sizeof operations, NULL);
    if (!fuse || fuse_mount(fuse, words[2]) != 0) return 1;
    fuse_set_signal_handlers(fuse_get_session(fuse));
    fuse_loop(fuse);
    fuse_unmount(fuse);
    return 0;
}
