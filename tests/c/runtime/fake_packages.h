/* Loads the fake device's one-byte models, and joins two of them. */
#ifndef ELK_TESTS_FAKE_PACKAGES_H
#define ELK_TESTS_FAKE_PACKAGES_H

#include "check.h"
#include "elkhorn/request.h"

static inline elk_package *load(const char *uri, const char *model)
{
    elk_device *device;
    elk_package *package;
    CHECK_OK(elk_device_open(uri, NULL, &device));
    CHECK_OK(elk_package_load(device, model, 1, NULL, &package));
    elk_device_release(device);
    return package;
}

/* Takes both over. */
static inline elk_package *join(elk_package *first, elk_package *second)
{
    elk_package *joined;
    CHECK_OK(elk_pipeline_create((elk_package *[]){first, second}, 2, &joined));
    elk_package_release(first);
    elk_package_release(second);
    return joined;
}

#endif
