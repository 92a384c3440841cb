// Producers and consumers on one bounded queue, as any book on pthreads has them.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER, has_item = PTHREAD_COND_INITIALIZER;
static uint64_t *ring, capacity, head, tail, repeats;

static void *produce(void *unused) {
    (void)unused;
    for (uint64_t number = 1; number <= repeats; number++) {
        pthread_mutex_lock(&mutex);
        while (tail - head == capacity) pthread_cond_wait(&has_room, &mutex);
        ring[tail++ % capacity] = number;
        pthread_cond_signal(&has_item);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static void *consume(void *unused) {
    (void)unused;
    uint64_t sum = 0;
    for (uint64_t count = 0; count < repeats; count++) {
        pthread_mutex_lock(&mutex);
        while (tail == head) pthread_cond_wait(&has_item, &mutex);
        sum += ring[head++ % capacity];
        pthread_cond_signal(&has_room);
        pthread_mutex_unlock(&mutex);
    }
    return (void *)sum;
}

uint64_t produce_and_consume(size_t pairs, size_t room, uint64_t each) {
    uint64_t items[room], sum = 0;
    pthread_t threads[2 * pairs];
    ring = items, capacity = room, repeats = each;
    for (size_t index = 0; index < 2 * pairs; index++) {
        if (pthread_create(&threads[index], NULL, index % 2 ? consume : produce, NULL)) abort();
    }
    for (size_t index = 0; index < 2 * pairs; index++) {
        void *part;
        pthread_join(threads[index], &part);
        sum += (uint64_t)part;
    }
    return sum;
}
