/* The functions of base/os/ that the other tests do not reach in every outcome. */
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/library.h"
#include "base/os/network.h"
#include "base/os/thread.h"
#include "check.h"

#define BRIEF_NS (20 * ELK_MILLISECOND)
#define AMPLE_NS (60 * ELK_SECOND)

static elk_mutex lock = ELK_MUTEX_INITIALIZER;
static atomic_bool is_held, may_finish;

static void *hold_lock(void *unused)
{
    elk_mutex_lock(&lock);
    is_held = true;
    while (!may_finish) elk_thread_yield();
    elk_mutex_unlock(&lock);
    return unused;
}

static bool can_lock(int64_t deadline_ns)
{
    if (!elk_mutex_lock_until(&lock, deadline_ns)) return false;
    elk_mutex_unlock(&lock);
    return true;
}

static void a_timed_lock_or_join_gives_up_only_while_it_must(void)
{
    elk_thread holder;
    CHECK(can_lock(0));
    CHECK_OK(elk_thread_start("holder", hold_lock, NULL, &holder));
    while (!is_held) elk_thread_yield();
    CHECK(!can_lock(0));
    CHECK(!can_lock(elk_deadline_in(BRIEF_NS)));
    CHECK(!elk_thread_join_until(holder, elk_deadline_in(BRIEF_NS)));
    may_finish = true;
    CHECK(can_lock(ELK_FOREVER));
    CHECK(elk_thread_join_until(holder, elk_deadline_in(AMPLE_NS)));
}

static bool is_interrupt_blocked(void)
{
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    return sigismember(&mask, SIGINT);
}

static bool was_blocked;

static void note_mask(void)
{
    was_blocked = is_interrupt_blocked();
}

static void signals_are_blocked_only_during_the_call(void)
{
    elk_call_with_signals_blocked(note_mask);
    CHECK(was_blocked && !is_interrupt_blocked());
}

typedef struct listing {
    int seen, most;
} listing;

static bool count_entry(void *user_data, const char *name)
{
    listing *list = user_data;
    CHECK(!strcmp(name, "a") || !strcmp(name, ".b"));
    return ++list->seen < list->most;
}

static void a_folder_is_listed_until_the_visitor_stops(void)
{
    char folder[] = "listed-XXXXXX", paths[2][ELK_PATH_BYTES];
    CHECK(mkdtemp(folder));
    for (int i = 0; i < 2; i++) {
        snprintf(paths[i], ELK_PATH_BYTES, "%s/%s", folder, i ? "a" : ".b");
        FILE *file = fopen(paths[i], "w");
        CHECK(file && fclose(file) == 0);
    }
    listing all = {.most = 9}, first = {.most = 1};
    CHECK(elk_list_folder(folder, count_entry, &all) && all.seen == 2);
    CHECK(elk_list_folder(folder, count_entry, &first) && first.seen == 1);
    CHECK(!elk_list_folder(paths[0], count_entry, &all));
    CHECK(remove(paths[0]) == 0 && remove(paths[1]) == 0 && rmdir(folder) == 0);
}

static void a_missing_library_or_symbol_is_named(void)
{
    const void *address;
    CHECK_OK(elk_library_load_symbol("libm.so.6", "cos", &address));
    CHECK_FAILS(elk_library_load_symbol("libm.so.6", "absent", &address), ELK_UNSUPPORTED,
                "absent");
    CHECK_FAILS(elk_library_load_symbol("./gone.so", "cos", &address), ELK_UNSUPPORTED, "gone.so");
}

/* They are numeric, so nothing is sent anywhere. */
static void only_loopback_and_zero_addresses_are_local(void)
{
    static const elk_ip_address cases[] = {
        {"127.0.0.9", true, true},     {"0.0.0.0", true, true},
        {"192.0.2.1", true, false},    {"::1", false, true},
        {"::", false, true},           {"::ffff:127.0.0.1", false, true},
        {"2001:db8::1", false, false}, {"::ffff:192.0.2.1", false, false}};
    for (const elk_ip_address *wanted = cases; wanted < cases + ELK_COUNT_OF(cases); wanted++) {
        elk_ip_addresses found;
        CHECK_OK(elk_resolve_host(wanted->text, &found));
        CHECK(found.count == 1 && !strcmp(found.items[0].text, wanted->text));
        CHECK(found.items[0].is_v4 == wanted->is_v4 && found.items[0].is_local == wanted->is_local);
        CHECK(elk_is_ipv6_address(wanted->text) == !wanted->is_v4);
        free(found.items);
    }
}

int main(void)
{
    RUN(a_timed_lock_or_join_gives_up_only_while_it_must);
    RUN(signals_are_blocked_only_during_the_call);
    RUN(a_folder_is_listed_until_the_visitor_stops);
    RUN(a_missing_library_or_symbol_is_named);
    RUN(only_loopback_and_zero_addresses_are_local);
    return 0;
}
