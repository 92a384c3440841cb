// pthread's locks, used from threads that `start` makes. Each case returns zero, or the line that failed.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

// Runs `body` on `count` threads at once, and returns their highest result.
typedef long (*Together)(int count, long (*body)(int index));

#define CHECK(condition) do { if (!(condition)) return __LINE__; } while (0)

enum { THREADS = 8, ROUNDS = 2000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t permits;
static long total, turn;
static atomic_int inside, serials;

static struct timespec in_millis(clockid_t clock, long millis) {
    struct timespec time;
    clock_gettime(clock, &time);
    time.tv_nsec += millis * 1000000;
    time.tv_sec += time.tv_nsec / 1000000000;
    time.tv_nsec %= 1000000000;
    return time;
}

static int has_come(clockid_t clock, struct timespec end) {
    struct timespec now = in_millis(clock, 0);
    return now.tv_sec > end.tv_sec || (now.tv_sec == end.tv_sec && now.tv_nsec >= end.tv_nsec);
}

static void dawdle(int round) {
    if (round % 100 == 0) usleep(200);
}

static long add_under_mutex(int index) {
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(pthread_mutex_lock(&mutex) == 0);
        long before = total;
        dawdle(round);
        total = before + 1;
        CHECK(pthread_mutex_unlock(&mutex) == 0);
    }
    return 0;
}

long mutexes_exclude(Together together) {
    int types[] = {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_ADAPTIVE_NP};
    for (int type = 0; type < 4; type++) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_settype(&attributes, types[type]);
        pthread_mutex_init(&mutex, &attributes);
        total = 0;
        long failure = together(THREADS, add_under_mutex);
        if (failure) return failure;
        CHECK(total == THREADS * ROUNDS && pthread_mutex_destroy(&mutex) == 0);
    }
    return 0;
}

static long take_turns(int index) {
    for (int round = 0; round < ROUNDS / 4; round++) {
        pthread_mutex_lock(&mutex);
        while (turn % THREADS != index) CHECK(pthread_cond_wait(&changed, &mutex) == 0);
        turn++;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&mutex);
    }
    return 0;
}

long a_broadcast_reaches_all(Together together) {
    long failure = together(THREADS, take_turns);
    CHECK(turn == THREADS * ROUNDS / 4);
    return failure;
}

static cnd_t has_room, has_item;
static mtx_t guard;

static long hand_over(int index) {
    for (int round = 1; round <= ROUNDS; round++) {
        CHECK(mtx_lock(&guard) == thrd_success);
        int produces = index < THREADS / 2;
        while ((turn != 0) == produces) CHECK(cnd_wait(produces ? &has_room : &has_item, &guard) == thrd_success);
        total += turn;
        turn = produces ? round : 0;
        cnd_signal(produces ? &has_item : &has_room);
        mtx_unlock(&guard);
    }
    return 0;
}

long no_signal_is_lost(Together together) {
    mtx_init(&guard, mtx_plain), cnd_init(&has_room), cnd_init(&has_item);
    long failure = together(THREADS, hand_over);
    CHECK(total == THREADS / 2 * (long)ROUNDS * (ROUNDS + 1) / 2);
    return failure;
}

static long read_and_write(int index) {
    for (int round = 0; round < ROUNDS; round++) {
        int writes = (round + index) % 7 == 0;
        CHECK((writes ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&rwlock) == 0);
        int before = atomic_fetch_add(&inside, writes ? 1000 : 1);
        CHECK(writes ? before == 0 : before < 1000);
        dawdle(round);
        atomic_fetch_sub(&inside, writes ? 1000 : 1);
        CHECK(pthread_rwlock_unlock(&rwlock) == 0);
    }
    return 0;
}

long writers_are_alone(Together together) {
    long failure = together(THREADS, read_and_write);
    rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    return failure ?: together(THREADS, read_and_write);
}

static long meet(int index) {
    for (int round = 1; round <= ROUNDS / 4; round++) {
        inside++;
        serials += pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD;
        CHECK(inside >= round * THREADS);
    }
    return 0;
}

long a_barrier_has_one_leader(Together together) {
    pthread_barrier_init(&barrier, NULL, THREADS);
    long failure = together(THREADS, meet);
    CHECK(serials == ROUNDS / 4 && pthread_barrier_destroy(&barrier) == 0);
    return failure;
}

static long use_a_permit(int index) {
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(sem_wait(&permits) == 0 && ++inside <= 3);
        dawdle(round);
        inside--;
        CHECK(sem_post(&permits) == 0);
    }
    return 0;
}

long a_semaphore_counts(Together together) {
    sem_init(&permits, 0, 3);
    int left;
    long failure = together(THREADS, use_a_permit);
    CHECK(sem_getvalue(&permits, &left) == 0 && left == 3);
    return failure;
}

static long time_out(int index) {
    clockid_t clock = index % 2 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    struct timespec end, invalid = {0, -1};
#define TIMES_OUT(call) end = in_millis(clock, 10); CHECK((call) == ETIMEDOUT && has_come(clock, end))
    TIMES_OUT(pthread_mutex_clocklock(&mutex, clock, &end));
    TIMES_OUT(pthread_rwlock_clockrdlock(&rwlock, clock, &end));
    TIMES_OUT(pthread_rwlock_clockwrlock(&rwlock, clock, &end));
    TIMES_OUT(sem_clockwait(&permits, clock, &end) == -1 ? errno : 0);
    CHECK(pthread_mutex_timedlock(&mutex, &invalid) == EINVAL && pthread_mutex_trylock(&mutex) == EBUSY);

    pthread_mutex_t own = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_condattr_t attributes;
    pthread_cond_t never;
    pthread_condattr_init(&attributes), pthread_condattr_setclock(&attributes, clock);
    pthread_cond_init(&never, &attributes);
    CHECK(pthread_cond_wait(&never, &own) == EPERM);
    CHECK(pthread_mutex_lock(&own) == 0 && pthread_mutex_lock(&own) == EDEADLK);
    int result;
    TIMES_OUT(({ while ((result = pthread_cond_timedwait(&never, &own, &end)) == 0) {} result; }));
    CHECK(pthread_mutex_unlock(&own) == 0);
    return 0;
}

long waits_time_out_and_report_misuse(Together together) {
    sem_init(&permits, 0, 0);
    pthread_mutex_lock(&mutex), pthread_rwlock_wrlock(&rwlock);
    CHECK(pthread_rwlock_rdlock(&rwlock) == EDEADLK);
    return together(4, time_out);
}

static void post(int signal) { sem_post(&permits); }

static long wait_or_raise(int index) {
    for (int round = 0; round < 200; round++) {
        if (index < 2) CHECK(sem_wait(&permits) == 0);
        else CHECK(raise(SIGUSR1) == 0);
    }
    return 0;
}

long a_handler_can_post(Together together) {
    sem_init(&permits, 0, 0);
    signal(SIGUSR1, post);
    return together(4, wait_or_raise);
}

static sem_t *shared;

static long wait_for_the_child(int index) {
    CHECK(sem_wait(shared) == 0);
    return 0;
}

long another_process_can_post(Together together) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(shared, 1, 0);
    pid_t child = fork();
    if (child == 0) {
        for (int index = 0; index < 2; index++) usleep(30000), sem_post(shared);
        _exit(0);
    }
    long failure = together(2, wait_for_the_child);
    CHECK(waitpid(child, NULL, 0) == child);
    return failure;
}
