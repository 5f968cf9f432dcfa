// Preloaded, this makes each flush take 2 ms longer.
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    usleep(2000);
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    usleep(2000);
    return syscall(SYS_fdatasync, file);
}
