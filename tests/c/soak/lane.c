/* Opens a lane, and closes, reopens and breaks it while other threads use it. */
#include "lane.h"

#include "check.h"

enum { MAX_PENDING = 24, MAX_MEMBERS = 8, WATCHDOG_NS = 200 * 1000 * 1000 };

typedef struct member_list {
    elk_device_info items[MAX_MEMBERS];
    int count;
} member_list;

static bool is_remote(const soak_lane *lane)
{
    return strncmp(lane->uri, "grpc", 4) == 0;
}

/* Only a server may be away, and only a faulty device may fail to load. */
static bool succeeded(const soak_lane *lane, elk_status status)
{
    if (status == ELK_OK) return true;
    CHECK(lane->may_break);
    CHECK(status == ELK_DEVICE_NOT_FOUND || status == ELK_DEVICE_LOST);
    return false;
}

static elk_package *load(soak_lane *lane)
{
    const elk_open_options opening = {.size = sizeof opening, .max_pending = MAX_PENDING};
    if (!lane->device && !succeeded(lane, elk_device_open(lane->uri, &opening, &lane->device)))
        return NULL;

    const uint32_t can = elk_device_capabilities(lane->device);
    const char *path = can & ELK_CAN_RUN_COMPILED ? "compiled.tflite" : "plain.tflite";
    const elk_load_options loading = {.size = sizeof loading, .twin_path = "plain.tflite"};
    elk_package *package = NULL;
    if (!succeeded(lane, elk_package_load_file(lane->device, path, &loading, &package)))
        return NULL;

    if (lane->may_break && (can & ELK_CAN_WATCHDOG)) {
        const elk_package_settings settings = {.size = sizeof settings,
                                               .transfer_timeout_ns = WATCHDOG_NS,
                                               .execution_timeout_ns = WATCHDOG_NS};
        CHECK_OK(elk_package_set_settings(package, &settings));
    }
    return package;
}

static void replace_package(soak_lane *lane, elk_package *package)
{
    pthread_mutex_lock(&lane->lock);
    elk_package *old = lane->package;
    lane->package = package;
    pthread_mutex_unlock(&lane->lock);
    elk_package_release(old);
}

static void close_device(soak_lane *lane, bool cancel)
{
    if (lane->device) CHECK_OK(elk_device_close(lane->device, cancel));
    elk_device_release(lane->device);
    lane->device = NULL;
}

void lane_open(soak_lane *lane, const char *uri)
{
    lane->uri = uri;
    lane->may_break = strcmp(uri, "cpu") != 0;
    pthread_mutex_init(&lane->disturbing, NULL);
    pthread_mutex_init(&lane->lock, NULL);
    lane->package = load(lane);
    CHECK(lane->package);
}

void lane_close(soak_lane *lane)
{
    close_device(lane, false);
    replace_package(lane, NULL);
}

elk_package *lane_package(soak_lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    elk_package *package = lane->package;
    if (package) elk_package_retain(package);
    pthread_mutex_unlock(&lane->lock);

    if (!package && pthread_mutex_trylock(&lane->disturbing) == 0) {
        replace_package(lane, load(lane));
        pthread_mutex_unlock(&lane->disturbing);
    }
    return package;
}

static void note_simulated_member(void *user_data, const elk_device_info *info)
{
    member_list *members = user_data;
    if (strcmp(info->kind, "sim") == 0 && members->count < MAX_MEMBERS)
        members->items[members->count++] = *info;
}

/* Also plugs back a member that an earlier fault took away. */
static void break_a_member(soak_lane *lane, uint64_t *random)
{
    member_list members = {0};
    CHECK_OK(elk_device_list_members(lane->device, note_simulated_member, &members));
    if (members.count == 0) return;

    elk_device *member = NULL;
    const char *uri = members.items[random_between(random, 0, members.count - 1)].uri;
    CHECK_OK(elk_device_open(uri, NULL, &member));
    if (elk_device_is_healthy(member)) {
        const elk_sim_fault fault = {.size = sizeof fault,
                                     .kind = random_between(random, ELK_SIM_HANG, ELK_SIM_UNPLUG)};
        CHECK_OK(elk_sim_inject(member, &fault));
        lane->faults++;
    } else {
        CHECK_OK(elk_sim_replug(member));
    }
    elk_device_release(member);
}

void lane_disturb(soak_lane *lane, uint64_t *random)
{
    if (pthread_mutex_trylock(&lane->disturbing) != 0) return;
    const int choice = random_between(random, 0, 9);
    const bool cancel = random_next(random) & 1;
    if (choice < 4 || !lane->package) {
        if (choice == 0) close_device(lane, cancel);
        if (lane->package) CHECK_OK(elk_package_close(lane->package, cancel));
        replace_package(lane, load(lane));
        lane->reopenings++;
    } else if (choice < 7 || is_remote(lane)) {
        CHECK_OK(elk_device_cancel_all(lane->device, NULL));
    } else {
        break_a_member(lane, random);
    }
    pthread_mutex_unlock(&lane->disturbing);
}
