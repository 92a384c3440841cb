// Loaded by linking.rs. Lengths are arguments, so that the compiler calls the `_chk` variants.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int read_in_every_way(int fd, size_t one) {
    char bytes[4];
    struct pollfd entries[] = {{fd, POLLIN, 0}};
    int total = read(fd, bytes, one);
    total += recv(fd, bytes, one, 0);
    total += recvfrom(fd, bytes, one, 0, NULL, NULL);
    total += poll(entries, one, -1);
    total += read(fd, bytes, one);
    total += ppoll(entries, one, NULL, NULL);
    return total + read(fd, bytes, one);
}

static void *read_for_ever(void *fd) {
    char byte;
    return (void *)read(*(int *)fd, &byte, 1);
}

int cancel_a_reader(int fd, size_t unused) {
    pthread_t reader;
    void *result;
    pthread_create(&reader, NULL, read_for_ever, &fd);
    usleep(30000);
    pthread_cancel(reader);
    pthread_join(reader, &result);
    return result == PTHREAD_CANCELED;
}

static sigjmp_buf way_out;

static void jump_out(int number) {
    siglongjmp(way_out, 1);
}

int read_after_a_jump(int fd, size_t one) {
    char byte;
    signal(SIGUSR1, jump_out);
    if (!sigsetjmp(way_out, 1)) {
        syscall(SYS_tgkill, getpid(), gettid(), SIGUSR1);
        return -1;
    }
    return read(fd, &byte, one);
}

// As interpreters do when `exec` fails.
int report_from_a_vfork_child(int fd, size_t one) {
    int status = -1;
    pid_t child = vfork();
    if (child == 0) {
        poll(NULL, 0, 30);
        _exit(write(fd, "x", one) == 1 ? 7 : 1);
    }
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
