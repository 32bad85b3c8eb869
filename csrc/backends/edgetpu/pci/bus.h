/* The PCIe Edge TPU as a bus. */
#ifndef ELK_PCI_BUS_H
#define ELK_PCI_BUS_H

#include "backends/edgetpu/bus.h"

/* For the module whose node is /dev/apex_`module`. */
elk_status elk_pci_bus_create(long module, elk_tpu_bus **out_bus);

#endif
