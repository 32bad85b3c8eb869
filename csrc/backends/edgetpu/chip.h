/* The registers of the chip's core, which are the same on every bus, and what is done with them. */
#ifndef ELK_EDGETPU_CHIP_H
#define ELK_EDGETPU_CHIP_H

#include "backends/edgetpu/bus.h"

enum {
    /* From here up, registers are 64 bits wide and must not be touched while the core sleeps.
     * Those below are 32 bits wide and always powered. */
    ELK_REG_CORE_FIRST = 0x40000,

    ELK_REG_SCALAR_RUN = 0x44018,
    ELK_REG_ERROR_STATUS = 0x486f0,
    ELK_REG_FIRST_ERROR = 0x48700,
    ELK_REG_TILE_CONFIG = 0x48788,
};

typedef enum elk_run_control { ELK_CORES_RUN = 1, ELK_CORES_HALT = 2 } elk_run_control;

static inline elk_status elk_chip_read(elk_tpu_bus *bus, uint32_t offset, uint64_t *out_value)
{
    return bus->ops->read_register(bus, offset, out_value);
}

static inline elk_status elk_chip_write(elk_tpu_bus *bus, uint32_t offset, uint64_t value)
{
    return bus->ops->write_register(bus, offset, value);
}

/* Reads a register, and writes it back with the bits of `mask` replaced by `bits`. */
elk_status elk_chip_modify(elk_tpu_bus *bus, uint32_t offset, uint64_t mask, uint64_t bits);

/* Waits, for at most a second, until the bits of `mask` equal `bits`. */
elk_status elk_chip_poll(elk_tpu_bus *bus, uint32_t offset, uint64_t mask, uint64_t bits);

/* Makes writes to tile registers reach every tile. */
elk_status elk_chip_select_all_tiles(elk_tpu_bus *bus);

/* Moves every unit of the scalar core and of the tiles to `control`. */
elk_status elk_chip_set_run_control(elk_tpu_bus *bus, elk_run_control control);

/* ELK_DEVICE_FAULT, naming them, if the error status register shows errors. */
elk_status elk_chip_check_errors(elk_tpu_bus *bus);

/* Writes a register of an idle chip and reads it back, and checks the error status. */
elk_status elk_chip_selftest(elk_tpu_bus *bus);

double elk_chip_clock_hz(elk_performance clock);

#endif
