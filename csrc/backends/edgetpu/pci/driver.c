/* The "pci" scheme: M.2 and mini-PCIe modules, numbered in the order of their nodes. */
#include <stdio.h>

#include "backends/edgetpu/address.h"
#include "backends/edgetpu/pci/bus.h"
#include "backends/edgetpu/pci/host.h"

/* The N of "/dev/apex_N", or -1. */
static long module_at(const char *path)
{
    const size_t prefix = strlen(ELK_PCI_NODE_PREFIX);
    return strncmp(path, ELK_PCI_NODE_PREFIX, prefix) ? -1 : elk_address_number(path + prefix);
}

static elk_status pci_find(const char *address, elk_device_visitor visit, void *user_data)
{
    const long number = elk_address_number(address), module = module_at(address);
    if (address[0] && number < 0 && module < 0)
        return elk_fail(
            ELK_INVALID_ARGUMENT,
            "'pci:%.200s' is misspelt: write pci, pci:0 or pci:" ELK_PCI_NODE_PREFIX "0", address);
    long modules[ELK_MAX_PCI_MODULES];
    const size_t count = elk_pci_list(modules);
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        if (address[0] && number != (long)i && module != modules[i]) continue;
        elk_device_info info = {.kind = "pci", .name = "Coral PCIe module", .accelerator = true};
        snprintf(info.uri, sizeof info.uri, "pci:%zu", i);
        snprintf(info.path, sizeof info.path, "%s", elk_pci_node_path(modules[i]).text);
        visit(user_data, &info);
        found = true;
    }
    /* With other modules listed, a number says nothing about which node is missing. */
    if (found || !address[0] || (module < 0 && count > 0)) return ELK_OK;
    const elk_status status = elk_pci_explain_absence(module < 0 ? number : module);
    return elk_fail(status, "there is no device 'pci:%s': %s", address, elk_last_error());
}

static elk_status pci_open(const elk_device_info *info, const elk_open_options *options,
                           elk_engine *engine, elk_backend **out_backend)
{
    elk_tpu_bus *bus;
    const elk_status status = elk_pci_bus_create(module_at(info->path), &bus);
    if (status != ELK_OK)
        return elk_fail(status, "cannot open %s: %s", info->uri, elk_last_error());
    return elk_tpu_backend_create(bus, info, options, engine, out_backend);
}

const elk_driver elk_pci_driver = {
    .scheme = "pci", .attached = true, .find = pci_find, .open = pci_open};
