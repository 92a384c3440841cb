// Programs on pthreads. Each case returns zero, or the line that failed.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define CHECK(condition) do { if (!(condition)) return __LINE__; } while (0)

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t arrived, go;
static atomic_long count;
static char trail[16];

__attribute__((constructor)) static void prepare(void) { sem_init(&arrived, 0, 0), sem_init(&go, 0, 0); }

static pthread_t start(void *(*routine)(void *), long argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, routine, (void *)argument)) abort();
    return thread;
}

static void *joined(pthread_t thread) {
    void *result;
    if (pthread_join(thread, &result)) abort();
    return result;
}

static void mark(void *letter) { strcat(trail, letter); }

static void *is_virtual(void *unused) {
    char folder[64];
    sprintf(folder, "/proc/self/task/%d", gettid());
    return (void *)(long)(access(folder, F_OK) != 0);
}

static void *own_id(void *unused) { return (void *)pthread_self(); }

static void *when_told(void *result) { return sem_wait(&go), result; }

long a_join_has_the_result_and_the_id_is_the_threads_own(bool virtual) {
    pthread_t threads[100];
    for (int index = 0; index < 100; index++) threads[index] = start(own_id, 0);
    for (int index = 1; index < 100; index++) CHECK(!pthread_equal(threads[index], threads[index - 1]));
    for (int index = 0; index < 100; index++) CHECK(joined(threads[index]) == (void *)threads[index]);
    CHECK((bool)joined(start(is_virtual, 0)) == virtual);
    return 0;
}

static pthread_key_t key;

static void *exit_from_within(void *result) {
    pthread_setspecific(key, "k");
    pthread_cleanup_push(mark, "a");
    pthread_cleanup_push(mark, "b");
    usleep(1000);
    pthread_exit(result);
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
    return NULL;
}

long an_exit_runs_handlers_and_then_destructors(bool virtual) {
    pthread_key_create(&key, mark);
    for (long round = 0; round < 3; round++) {
        trail[0] = 0;
        CHECK(joined(start(exit_from_within, round)) == (void *)round && !strcmp(trail, "bak"));
    }
    return 0;
}

static void *join_self(void *unused) { return (void *)(long)pthread_join(pthread_self(), NULL); }

long joins_can_give_up(bool virtual) {
    pthread_t thread = start(when_told, 5);
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    CHECK(pthread_tryjoin_np(thread, NULL) == EBUSY && pthread_timedjoin_np(thread, NULL, &end) == ETIMEDOUT);
    sem_post(&go);
    end.tv_sec += 100;
    void *result;
    CHECK(pthread_timedjoin_np(thread, &result, &end) == 0 && result == (void *)5);
    thread = start(join_self, 0);
    while (pthread_tryjoin_np(thread, &result)) usleep(20000);
    CHECK(result == (void *)EDEADLK || result == (void *)EINVAL);
    return 0;
}

static void *arrive(void *detaches) {
    if (detaches && pthread_detach(pthread_self())) abort();
    return sem_post(&arrived), NULL;
}

long detached_threads_run_and_their_ids_are_reused(bool virtual) {
    pthread_attr_t detached;
    pthread_attr_init(&detached), pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    pthread_t seen[1000];
    int distinct = 0;
    for (int round = 0; round < 3000; round++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, round % 3 ? NULL : &detached, arrive, (void *)(long)(round % 3 == 1)) == 0);
        CHECK(round % 3 != 2 || pthread_detach(thread) == 0);
        sem_wait(&arrived);
        int index = 0;
        while (index < distinct && seen[index] != thread) index++;
        if (index == distinct) seen[distinct++] = thread;
        CHECK(distinct < 1000);
    }
    return 0;
}

static void *fill_stack(void *bytes) {
    memset(alloca((long)bytes), 1, (long)bytes);
    __asm__ volatile("" ::: "memory");
    return is_virtual(NULL);
}

static void *stack_address(void *unused) { return __builtin_frame_address(0); }

static void *own_cores(void *unused) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores), (void *)(long)CPU_COUNT(&cores);
}

static void *blocks_usr1(void *unused) {
    sigset_t mask;
    return pthread_sigmask(SIG_BLOCK, NULL, &mask), (void *)(long)sigismember(&mask, SIGUSR1);
}

static void *own_policy(void *unused) { return (void *)(long)sched_getscheduler(0); }

static long with(pthread_attr_t *attributes, void *(*routine)(void *), long argument) {
    pthread_t thread;
    if (pthread_create(&thread, attributes, routine, (void *)argument)) abort();
    pthread_attr_destroy(attributes), pthread_attr_init(attributes);
    return (long)joined(thread);
}

long attributes_are_honoured(bool virtual) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 40 << 20);
    CHECK(with(&attributes, fill_stack, 39 << 20) == virtual);
    pthread_attr_setguardsize(&attributes, 1 << 20);
    CHECK(with(&attributes, is_virtual, 0) == false);

    char *stack = aligned_alloc(1 << 16, 1 << 20);
    pthread_attr_setstack(&attributes, stack, 1 << 20);
    CHECK((size_t)((char *)with(&attributes, stack_address, 0) - stack) < 1 << 20);

    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
    CHECK(with(&attributes, own_cores, 0) == 1);

    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    CHECK(with(&attributes, own_policy, 0) == SCHED_OTHER);

    sigset_t mask, before;
    sigemptyset(&mask), sigaddset(&mask, SIGUSR1);
    pthread_attr_setsigmask_np(&attributes, &mask);
    CHECK(with(&attributes, blocks_usr1, 0) == 1 && with(&attributes, blocks_usr1, 0) == 0);
    pthread_sigmask(SIG_BLOCK, &mask, &before);
    CHECK(with(&attributes, blocks_usr1, 0) == 1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    CHECK(with(&attributes, is_virtual, 0) == virtual);
    return 0;
}

static bool is_named(pthread_t thread, const char *expected) {
    char name[16];
    return pthread_getname_np(thread, name, sizeof name) == 0 && !strcmp(name, expected);
}

static void *have_name(void *name) { return sem_wait(&go), (void *)(long)is_named(pthread_self(), name); }

long names_are_inherited_and_private(bool virtual) {
    CHECK(pthread_setname_np(pthread_self(), "parent") == 0);
    pthread_t kept = start(have_name, (long)"parent"), renamed = start(have_name, (long)"child");
    CHECK(pthread_setname_np(renamed, "child") == 0 && pthread_setname_np(kept, "sixteen letters.") == ERANGE);
    CHECK(is_named(renamed, "child") && is_named(pthread_self(), "parent"));
    sem_post(&go), sem_post(&go);
    CHECK(joined(kept) && joined(renamed));
    return 0;
}

static void initialise(void) { usleep(20000), count++; }

static void *after_once(void *unused) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return pthread_once(&once, initialise), (void *)count;
}

long once_runs_once(bool virtual) {
    pthread_t threads[50];
    for (int index = 0; index < 50; index++) threads[index] = start(after_once, 0);
    for (int index = 0; index < 50; index++) CHECK(joined(threads[index]) == (void *)1);
    return 0;
}

static int c11_routine(void *exits) {
    if (exits) thrd_exit(-3);
    return 10 + (long)is_virtual(NULL);
}

long c11_threads_work(bool virtual) {
    thrd_t thread;
    int result;
    CHECK(!thrd_create(&thread, c11_routine, NULL) && !thrd_join(thread, &result) && result == 10 + virtual);
    CHECK(!thrd_create(&thread, c11_routine, "") && !thrd_join(thread, &result) && result == -3);
    CHECK(!thrd_create(&thread, c11_routine, NULL) && !thrd_detach(thread));
    return 0;
}

enum { WAITS = 10 };
static int sockets[2], pipes[2], locked;
static pthread_t stayer;
static pid_t child;

static void *wait_for_ever(void *which) {
    char byte;
    struct flock whole = {.l_type = F_WRLCK};
    sem_t empty;
    sem_init(&empty, 0, 0);
    pthread_cleanup_push(mark, "c");
    sem_post(&arrived);
    switch ((long)which) {
    case 0: sleep(1000); break;
    case 1: recv(sockets[0], &byte, 1, 0); break;
    case 2: read(pipes[0], &byte, 1); break;
    case 3: poll(&(struct pollfd){sockets[0], POLLIN}, 1, -1); break;
    case 4: sem_wait(&empty); break;
    case 5: pthread_join(stayer, NULL); break;
    case 6: waitpid(child, NULL, 0); break;
    case 7: fcntl(locked, F_OFD_SETLKW, &whole); break;
    case 8: pause(); break;
    case 9: pthread_cancel(pthread_self()), sleep(1000); break;
    }
    pthread_cleanup_pop(0);
    return NULL;
}

long a_cancellation_ends_each_wait(bool virtual) {
    char path[64];
    int holder = fileno(tmpfile());
    sprintf(path, "/proc/self/fd/%d", holder);
    locked = open(path, O_RDWR);
    CHECK(fcntl(holder, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && pipe(pipes) == 0);
    if ((child = fork()) == 0) alarm(100), pause();
    stayer = start(when_told, 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    // The last round is on OS threads. Two of the calls would keep the only carrier from the canceller.
    for (int round = 0; round < 3 * WAITS; round++) {
        long which = round % WAITS;
        if (round == 2 * WAITS) pthread_attr_setguardsize(&attributes, 1 << 20);
        if ((which == 7 || which == 8) && !strcmp(getenv("VSTD_MAX_CARRIERS"), "1")) continue;
        pthread_t thread;
        trail[0] = 0;
        CHECK(pthread_create(&thread, &attributes, wait_for_ever, (void *)which) == 0);
        sem_wait(&arrived);
        if (round >= WAITS) usleep(5000);
        CHECK(pthread_cancel(thread) == 0 && joined(thread) == PTHREAD_CANCELED && !strcmp(trail, "c"));
    }
    sem_post(&go), kill(child, SIGKILL);
    CHECK(joined(stayer) == (void *)1 && waitpid(child, NULL, 0) == child);
    return 0;
}

static void unlock(void *unused) { count += pthread_mutex_unlock(&mutex) == 0; }

static void *wait_on_condvar(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, NULL);
    sem_post(&arrived);
    for (;;) pthread_cond_wait(&never, &mutex);
    pthread_cleanup_pop(0);
}

long a_cancelled_waiter_has_its_mutex(bool virtual) {
    pthread_t threads[20];
    for (int index = 0; index < 20; index++) threads[index] = start(wait_on_condvar, 0), sem_wait(&arrived);
    pthread_mutex_lock(&mutex);
    for (int index = 0; index < 20; index++) pthread_cancel(threads[index]);
    usleep(10000);
    CHECK(count == 0 && pthread_mutex_unlock(&mutex) == 0);
    for (int index = 0; index < 20; index++) CHECK(joined(threads[index]) == PTHREAD_CANCELED);
    CHECK(count == 20);
    return 0;
}

static void *put_it_off(void *unused) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    sem_post(&arrived);
    if (usleep(50000) == 0 && sem_wait(&go) == 0) mark("w");
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    // None of these is a cancellation point.
    pthread_mutex_lock(&mutex), sched_yield(), pthread_mutex_unlock(&mutex);
    mark("e");
    pthread_testcancel();
    return NULL;
}

long a_cancellation_waits_until_it_is_enabled(bool virtual) {
    pthread_t thread = start(put_it_off, 0);
    sem_wait(&arrived), usleep(5000);
    pthread_cancel(thread), sem_post(&go);
    CHECK(joined(thread) == PTHREAD_CANCELED && !strcmp(trail, "we"));
    // The next thread in its place has no request.
    for (int round = 0; round < 100; round++) CHECK((sem_post(&go), joined(start(when_told, 2))) == (void *)2);
    return 0;
}

static void *compute(void *is_asynchronous) {
    sem_post(&arrived);
    if (is_asynchronous) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (;;) if (is_asynchronous) count++; else pthread_testcancel();
}

long a_cancellation_reaches_a_thread_that_computes(bool virtual) {
    // It would keep the only carrier from the canceller.
    for (long round = 0; round < 4 && strcmp(getenv("VSTD_MAX_CARRIERS"), "1"); round++) {
        pthread_t thread = start(compute, round % 2);
        sem_wait(&arrived), usleep(2000);
        CHECK(pthread_cancel(thread) == 0 && joined(thread) == PTHREAD_CANCELED);
    }
    return 0;
}

static void *keep_busy(void *rounds) {
    for (long round = 0; round != (long)rounds; round++) {
        pthread_mutex_lock(&mutex);
        pthread_cleanup_push(unlock, NULL);
        pthread_cond_broadcast(&never);
        pthread_cond_timedwait(&never, &mutex, &(struct timespec){0, 0});
        pthread_cleanup_pop(1);
        sem_post(&go), sem_wait(&go), usleep(1);
    }
    return NULL;
}

long cancellations_race_with_everything(bool virtual) {
    for (int round = 0; round < 300; round++) {
        pthread_t endless[] = {start(keep_busy, -1), start(keep_busy, -1)}, brief = start(keep_busy, round % 4);
        if (round % 3) usleep(round);
        CHECK(!pthread_cancel(endless[0]) && !pthread_cancel(brief) && !pthread_cancel(endless[1]));
        CHECK(joined(endless[0]) == PTHREAD_CANCELED && joined(endless[1]) == PTHREAD_CANCELED);
        joined(brief);
        CHECK(pthread_mutex_trylock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
    }
    return 0;
}

static void *fork_and_start(void *unused) {
    int status;
    pid_t child = fork();
    if (child == 0) _exit((sem_post(&go), (long)joined(start(when_told, 7))));
    return waitpid(child, &status, 0), (void *)(long)WEXITSTATUS(status);
}

long a_forked_thread_can_start_more(bool virtual) {
    CHECK(joined(start(fork_and_start, 0)) == (void *)7);
    return 0;
}

long a_forked_child_takes_other_threads_for_ended(bool virtual) {
    // So does glibc, up to 2.41 at least. 2.43 waits for ever.
    if (!virtual) return 0;
    pthread_t worker = start(when_told, 0);
    int status;
    if ((child = fork()) == 0) alarm(60), _exit(pthread_join(worker, NULL));
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    sem_post(&go), joined(worker);
    return 0;
}

static void *take_permit(void *unused) {
    sem_post(&arrived);
    if (sem_wait(&go) == 0) count++;
    return NULL;
}

long a_cancelled_waiter_uses_nothing_up(bool virtual) {
    for (int round = 0, left; round < 500; round++) {
        pthread_t thread = (count = 0, start(take_permit, 0));
        sem_wait(&arrived), sched_yield();
        pthread_cancel(thread), sem_post(&go), joined(thread);
        CHECK(sem_getvalue(&go, &left) == 0 && left + count == 1);
        sem_trywait(&go);
    }
    return 0;
}

static void *lock_and_unlock(void *path) {
    int fd = open(path, O_RDWR);
    sem_post(&arrived);
    count += flock(fd, LOCK_EX) == 0 && flock(fd, LOCK_UN) == 0;
    return NULL;
}

long flock_is_no_cancellation_point(bool virtual) {
    // The first in line would keep the only carrier from the rest.
    if (!strcmp(getenv("VSTD_MAX_CARRIERS"), "1")) return 0;
    char path[64];
    int holder = fileno(tmpfile());
    sprintf(path, "/proc/self/fd/%d", holder);
    CHECK(flock(holder, LOCK_EX) == 0);
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) threads[index] = start(lock_and_unlock, (long)path), sem_wait(&arrived);
    usleep(10000);
    for (int index = 0; index < 3; index++) pthread_cancel(threads[index]);
    usleep(10000), flock(holder, LOCK_UN);
    for (int index = 0; index < 3; index++) joined(threads[index]);
    CHECK(count == 3);
    return 0;
}

static sigjmp_buf way_out;

static void jump_or_return(int signal) {
    count++;
    if (signal == SIGUSR1) siglongjmp(way_out, 1);
}

static void *read_twice(void *unused) {
    char byte = 0;
    if (!sigsetjmp(way_out, 1)) sem_post(&arrived), read(pipes[0], &byte, 1);
    sem_post(&arrived);
    return (void *)(read(pipes[0], &byte, 1) == 1 ? (long)byte : 0);
}

long a_handler_can_jump_out_of_a_wait_or_let_it_go_on(bool virtual) {
    CHECK(pipe(pipes) == 0);
    signal(SIGUSR1, jump_or_return), signal(SIGUSR2, jump_or_return);
    for (int round = 0; round < 20; round++) {
        pthread_t thread = (count = 0, start(read_twice, 0));
        sem_wait(&arrived), usleep(2000);
        pthread_kill(thread, round % 2 ? SIGUSR2 : SIGUSR1);
        while (count == 0) usleep(100);
        if (round % 2) write(pipes[1], "a", 1);
        sem_wait(&arrived);
        // A thread that has jumped can still be cancelled, and its first wait hears no more of the pipe.
        if (round % 4 == 0) pthread_cancel(thread);
        else write(pipes[1], "b", 1);
        CHECK(joined(thread) == (round % 4 ? (void *)'b' : PTHREAD_CANCELED));
    }
    return 0;
}
