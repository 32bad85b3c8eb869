/* The parts of the C API that Python has its own way to: listing, tags, stopping and bindings. */
#include "base/os/clock.h"
#include "check.h"
#include "elkhorn/elkhorn.h"

/* The fake device fails about one request in twenty. */
enum { ATTEMPTS = 100 };

static elk_device *open_fake(void)
{
    elk_device *device;
    CHECK_OK(elk_device_open("fake", NULL, &device));
    return device;
}

static elk_package *load(elk_device *device)
{
    elk_package *package;
    CHECK_OK(elk_package_load(device, "\2", 1, NULL, &package));
    return package;
}

typedef struct listing {
    elk_package *packages[4];
    size_t count;
} listing;

static void keep(void *user_data, elk_package *package)
{
    listing *listed = user_data;
    elk_package_retain(package);
    listed->packages[listed->count++] = package;
}

static void test_a_handle_lists_its_own_open_packages_oldest_first(void)
{
    elk_device *device = open_fake(), *other = open_fake();
    elk_package *all[] = {load(device), load(other), load(device), load(device)};
    CHECK_OK(elk_package_stop(all[2], ELK_STOP_DRAIN, 0));
    listing listed = {0};
    CHECK_OK(elk_device_list_packages(device, keep, &listed));
    CHECK(listed.count == 2 && listed.packages[0] == all[0] && listed.packages[1] == all[3]);

    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++) elk_package_release(all[i]);
    elk_device_release(other);
    elk_device_release(device);
    for (size_t i = 0; i < listed.count; i++) {
        CHECK(elk_package_is_open(listed.packages[i]));
        elk_package_release(listed.packages[i]);
    }
}

static void test_a_stop_sees_requests_out_and_they_outlive_their_handles(void)
{
    elk_device *device = open_fake();
    elk_package *package = load(device);
    const int32_t input = 1;
    int32_t output;
    elk_request *request;
    const elk_request_options options = {.size = sizeof options, .tag = 77};
    CHECK_OK(
        elk_submit(package, (const void *[]){&input}, (void *[]){&output}, &options, &request));
    CHECK_OK(elk_device_stop(device, ELK_STOP_DRAIN, 60 * ELK_SECOND));
    CHECK_EQUAL(elk_request_get_state(request), ELK_REQUEST_DONE);
    CHECK_FAILS(elk_run(package, (const void *[]){&input}, (void *[]){&output}, NULL), ELK_CLOSED,
                "closed");

    elk_package_release(package);
    elk_device_release(device);
    CHECK_EQUAL(elk_request_tag(request), 77);
    CHECK(elk_request_result(request) != ELK_CANCELLED);
    CHECK(!elk_request_cancel(request));
    elk_request_release(request);
}

static void test_a_binding_executes_and_keeps_its_package(void)
{
    elk_device *device = open_fake();
    elk_package *package = load(device);
    elk_binding *binding;
    CHECK_OK(elk_binding_create(package, false, &binding));
    elk_package_release(package);
    elk_device_release(device);

    *(int32_t *)elk_binding_input(binding, 0) = 41;
    CHECK_OK(elk_binding_upload(binding));
    for (int attempt = 0; elk_binding_execute(binding) != ELK_OK; attempt++)
        CHECK(attempt < ATTEMPTS);
    CHECK_OK(elk_binding_download(binding));
    CHECK_EQUAL(*(int32_t *)elk_binding_output(binding, 0), 42);
    elk_binding_free(binding);
}

int main(void)
{
    elk_set_verbosity(0);
    RUN(test_a_handle_lists_its_own_open_packages_oldest_first);
    RUN(test_a_stop_sees_requests_out_and_they_outlive_their_handles);
    RUN(test_a_binding_executes_and_keeps_its_package);
    return 0;
}
