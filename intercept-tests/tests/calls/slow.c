// Preloaded between vstd and libc: a disk and a resolver whose calls block for 20 ms, and are counted.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

atomic_size_t calls, most_at_once;
// No call ends before this many have begun.
atomic_size_t quorum;
// The offset from which files are not in the cache, unless it is zero.
atomic_size_t cold_from;

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void block(void) {
    static atomic_size_t inside;
    size_t now = ++inside, most = most_at_once;
    while (now > most && !atomic_compare_exchange_weak(&most_at_once, &most, now)) {}
    calls++;
    do syscall(SYS_nanosleep, &(struct timespec){0, 20000000}, NULL); while (calls < quorum);
    inside--;
}

static int is_cold(off_t at) { return cold_from && at >= (off_t)cold_from; }

// Never ends, and is a cancellation point.
int syncfs(int fd) { return calls++, pause(); }

int fsync(int fd) { return block(), 0; }

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    return block(), NEXT(getaddrinfo)("127.0.0.1", service, hints, found);
}

ssize_t pread64(int fd, void *to, size_t len, off_t at) {
    if (is_cold(at)) block();
    return syscall(SYS_pread64, fd, to, len, at);
}

ssize_t preadv2(int fd, const struct iovec *slices, int count, off_t at, int flags) {
    if (is_cold(at) && flags & RWF_NOWAIT) return errno = EAGAIN, -1;
    return NEXT(preadv2)(fd, slices, count, at, flags);
}
