/* Each rank writes its 1 MiB of one file in requests of 64 KiB, and reads 100 scattered blocks of 4 KiB from another.
 * Rank 0 also writes 1,000 lines of 10 bytes through stdio. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char buffer[65536];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int file = open("/tmp/job/out/shared", O_WRONLY | O_CREAT, 0644);
    for (int block = 0; block < 16; block++) pwrite(file, buffer, 65536, (rank * 16 + block) * 65536);
    fsync(file);
    close(file);
    file = open("/tmp/job/table", O_RDONLY);
    for (int block = 0; block < 100; block++) pread(file, buffer, 4096, (rank * 100 + block) * 397 % 1024 * 4096);
    close(file);
    if (rank == 0) {
        FILE *log = fopen("/tmp/job/out/log", "w");
        for (int line = 0; line < 1000; line++) fwrite("123456789\n", 10, 1, log);
        fclose(log);
    }
    return MPI_Finalize();
}
