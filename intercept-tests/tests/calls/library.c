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

struct victim {
    int fd, cleaned_up;
    size_t call;
};

static void clean_up(void *victim) {
    ((struct victim *)victim)->cleaned_up = 1;
}

// With -fexceptions, the clean-up runs only if the unwinder gets as far as this frame.
static void *call_for_ever(void *argument) {
    struct victim *victim = argument;
    struct pollfd entry = {victim->fd, POLLIN, 0};
    char byte = 0;
    pthread_cleanup_push(clean_up, victim);
    for (ssize_t result = 0;; (void)result) {
        switch (victim->call) {
        case 0: result = read(victim->fd, &byte, 1); break;
        case 1: result = write(victim->fd, &byte, 1); break;
        case 2: result = close(-1); break;
        case 3: result = recv(victim->fd, &byte, 1, 0); break;
        case 4: result = poll(&entry, 1, -1); break;
        default: result = sleep(1000);
        }
    }
    pthread_cleanup_pop(0);
}

int cancel_a_caller(int fd, size_t call) {
    struct victim victim = {fd, 0, call};
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, call_for_ever, &victim);
    usleep(30000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    return result == PTHREAD_CANCELED && victim.cleaned_up;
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
