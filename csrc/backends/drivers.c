/* Every kind of device. With no URI, the attached ones are tried in this order. */
#include "runtime/backend.h"

extern const elk_driver elk_pci_driver, elk_usb_driver, elk_cpu_driver, elk_sim_driver,
    elk_pool_driver, elk_grpc_driver, elk_grpcs_driver;

const elk_driver *const elk_drivers[] = {
    &elk_pci_driver,  &elk_usb_driver,  &elk_cpu_driver,   &elk_sim_driver,
    &elk_pool_driver, &elk_grpc_driver, &elk_grpcs_driver, NULL,
};
