// A job whose first argument chooses what it does. Its files are named `*.dat`.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

static char buffer[100000];

static void *read_file(void *size) {
    int file = open("in.dat", O_RDONLY);
    while (read(file, buffer, (size_t)size) > 0) {}
    close(file);
    return NULL;
}

static void streams(void) {
    FILE *in = fopen("in.dat", "r"), *out = fopen("out.dat", "w");
    int number;
    fread(buffer, 1, 10, in);
    fread(buffer, 1, 30000, in);
    fseek(in, 50001, SEEK_SET);
    fgets(buffer, 100, in);
    while (fscanf(in, "%d", &number) == 1) fprintf(out, "%d\n", number);
    fclose(in);
    in = fopen("in.dat", "r");
    while (fgetwc(in) != WEOF) {}
    // The rest of `out` is written at exit.
}

static void family(char *program) {
    pthread_t thread;
    pid_t child;
    char *arguments[] = {program, "read", NULL};
    pthread_create(&thread, NULL, read_file, (void *)1000);
    if (!fork()) read_file((void *)2000), _exit(0);
    if (!fork()) read_file((void *)3000), raise(SIGKILL);
    if (!vfork()) execv(program, arguments), _exit(1);
    posix_spawn(&child, program, NULL, NULL, arguments, environ);
    while (wait(NULL) > 0) {}
    pthread_join(thread, NULL);
}

static void *wait_for_input(void *stream) {
    fgetc(stream);
    return NULL;
}

static int cancel(void) {
    pthread_t thread;
    int ends[2];
    void *result;
    pipe(ends);
    pthread_create(&thread, NULL, wait_for_input, fdopen(ends[0], "r"));
    pthread_cancel(thread);
    pthread_join(thread, &result);
    errno = EDOM;
    read_file((void *)10);
    return result != PTHREAD_CANCELED || errno != EDOM;
}

// Submits one entry to a new io_uring, as libuv does. The operation 29 changes an epoll set, and 22 reads.
static int submit(int operation) {
    unsigned parameters[30] = {0};
    int ring = syscall(425, 1, parameters);
    if (ring < 0) return 1;
    *(char *)mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0x10000000) = operation;
    syscall(426, ring, 1, 0, 0, NULL, 0);
    return 0;
}

// Reads a few bytes, and prints where the kernel says that they lay.
static void read_and_tell(int file) {
    read(file, buffer, 7);
    printf("%ld\n", syscall(SYS_lseek, file, 0, SEEK_CUR) - 7);
    fflush(stdout);
}

// Moves a position in each way that the library must notice, and gives a file's descriptor to a pipe.
static void positions(void) {
    for (int way = 0; way < 7; way++) {
        int file = open("in.dat", O_RDONLY), ends[2];
        read_and_tell(file);
        if (way == 0) lseek(file, 500, SEEK_CUR);
        if (way == 1) read_and_tell(dup(file));
        if (way == 2) read_and_tell(dup2(file, 50));
        if (way == 3) read_and_tell(fcntl(file, F_DUPFD_CLOEXEC, 60));
        if (way == 4) fseek(fdopen(file, "r"), 8192, SEEK_SET);
        if (way == 5 && !fork()) read_and_tell(file), _exit(0);
        if (way == 6) syscall(SYS_lseek, file, 900, SEEK_SET), usleep(10000);
        wait(NULL);
        read_and_tell(file);
        way % 2 ? close(file) : syscall(SYS_close, file);
        pipe(ends);
        write(ends[1], buffer, 3);
        read(ends[0], buffer, 3);
    }
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "read")) read_file((void *)4000);
    if (!strcmp(arguments[1], "streams")) streams();
    if (!strcmp(arguments[1], "family")) family(arguments[0]);
    if (!strcmp(arguments[1], "cancel")) return cancel();
    if (!strcmp(arguments[1], "positions")) positions();
    if (!strcmp(arguments[1], "ring")) return submit(22);
    if (!strcmp(arguments[1], "event_loop")) return submit(29);
    return 0;
}
