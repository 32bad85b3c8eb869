/* soak SEED ROUNDS REQUESTS_A_ROUND URI...
 *
 * Several threads make requests of each device while closing and breaking it. After each round it
 * prints the heap bytes in use and waits for a line, while drive.py measures the process at rest.
 */
#include <malloc.h>
#include <unistd.h>

#include "burst.h"
#include "check.h"

enum { MAX_LANES = 4, THREADS_A_LANE = 3, BURSTS_A_DISTURBANCE = 25, FIRST_URI = 4 };

typedef struct worker {
    pthread_t thread;
    soak_lane *lane;
    long requests; /* left to make */
    uint64_t random;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    while (self->requests > 0) {
        if (random_between(&self->random, 1, BURSTS_A_DISTURBANCE) == 1)
            lane_disturb(self->lane, &self->random);
        elk_package *package = lane_package(self->lane);
        if (package && elk_package_is_open(package)) {
            const int count = random_between(&self->random, 1, MAX_BURST);
            run_burst(self->lane, package, count, &self->random);
            self->requests -= count;
        } else {
            usleep(500);
        }
        elk_package_release(package);
    }
    return NULL;
}

static void run_round(soak_lane *lanes, int lane_count, long requests, uint64_t *random)
{
    worker workers[MAX_LANES * THREADS_A_LANE];
    const int count = lane_count * THREADS_A_LANE;
    for (int i = 0; i < count; i++) {
        workers[i] = (worker){.lane = &lanes[i % lane_count],
                              .requests = (requests + count - 1) / count,
                              .random = random_next(random)};
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
}

static void print_totals(const soak_lane *lane)
{
    const atomic_long *outcomes = lane->outcomes;
    printf("{\"device\": \"%s\", \"succeeded\": %ld, \"cancelled\": %ld, \"expired\": %ld, "
           "\"refused\": %ld, \"failed\": %ld, \"reopenings\": %ld, \"faults\": %ld}\n",
           lane->uri, (long)outcomes[ELK_OK], (long)outcomes[ELK_CANCELLED],
           (long)outcomes[ELK_DEADLINE_EXCEEDED], outcomes[ELK_CLOSED] + outcomes[ELK_QUEUE_FULL],
           outcomes[ELK_DEVICE_LOST] + outcomes[ELK_DEVICE_FAULT], (long)lane->reopenings,
           (long)lane->faults);
}

int main(int argc, char **argv)
{
    static soak_lane lanes[MAX_LANES];
    const int lane_count = argc - FIRST_URI;
    CHECK(lane_count >= 1 && lane_count <= MAX_LANES);
    uint64_t random = strtoull(argv[1], NULL, 10);
    const long rounds = strtol(argv[2], NULL, 10), requests = strtol(argv[3], NULL, 10);

    elk_set_verbosity(ELK_LOG_ERROR);
    for (int i = 0; i < lane_count; i++) lane_open(&lanes[i], argv[FIRST_URI + i]);
    for (long round = 0; round < rounds; round++) {
        run_round(lanes, lane_count, requests, &random);
        const struct mallinfo2 heap = mallinfo2();
        printf("%zu\n", heap.uordblks + heap.hblkhd);
        fflush(stdout);
        CHECK_EQUAL(getchar(), '\n');
    }
    for (int i = 0; i < lane_count; i++) {
        lane_close(&lanes[i]);
        print_totals(&lanes[i]);
    }
    return 0;
}
