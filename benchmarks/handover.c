/* Prints the nanoseconds that a cache line takes to pass from one running thread to another. It is
 * several times longer between cores that share no cache, which limits what a second thread gains.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { TRIALS = 20, TURNS = 2000 };

static atomic_int turn;

static void take_turns(int first, int end)
{
    for (int own = first; own < end; own += 2) {
        while (turn != own) continue;
        turn = own + 1;
    }
}

static void *answer(void *unused)
{
    take_turns(1, TRIALS * TURNS);
    return unused;
}

int main(void)
{
    pthread_t other;
    if (pthread_create(&other, NULL, answer, NULL) != 0) return 1;
    double best_ns = 1e18;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        take_turns(trial * TURNS, (trial + 1) * TURNS);
        clock_gettime(CLOCK_MONOTONIC, &end);
        const double ns =
            (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
        if (ns < best_ns) best_ns = ns;
    }
    pthread_join(other, NULL);
    printf("%.0f\n", best_ns / TURNS);
    return 0;
}
