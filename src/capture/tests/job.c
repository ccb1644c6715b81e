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

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "read")) read_file((void *)4000);
    if (!strcmp(arguments[1], "streams")) streams();
    if (!strcmp(arguments[1], "family")) family(arguments[0]);
    if (!strcmp(arguments[1], "cancel")) return cancel();
    if (!strcmp(arguments[1], "ring")) syscall(SYS_io_uring_setup, 1, buffer);
    return 0;
}
