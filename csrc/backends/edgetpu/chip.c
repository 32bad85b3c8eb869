/* Register sequences that every bus shares. */
#include "backends/edgetpu/chip.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/os/clock.h"

enum { ALL_TILES = 0x7f };

#define POLL_LIMIT_NS ELK_SECOND
#define POLL_PAUSE_NS (200 * ELK_MICROSECOND)

static const uint32_t scalar_run_registers[] = {
    ELK_REG_SCALAR_RUN,
    0x44158, /* activation pop */
    0x44198, /* parameter pop */
    0x441d8, /* infeed */
    0x44218, /* outfeed */
};

static const uint32_t tile_run_registers[] = {
    0x400c0,                            /* operations */
    0x40150,                            /* narrow to wide */
    0x40110,                            /* wide to narrow */
    0x40250, 0x40298, 0x402e0, 0x40328, /* the mesh */
    0x40190, 0x401d0,                   /* ring consumers */
    0x40210,                            /* ring producer */
};

/* By bit of the error status. */
static const char *const error_names[] = {
    "page fault",
    "extended page fault",
    "register parity",
    "bus write",
    "bus read",
    "instruction queue set-up",
    "input queue set-up",
    "parameter queue set-up",
    "output queue set-up",
    "invalid instruction queue",
    "invalid input queue",
    "invalid parameter queue",
    "invalid output queue",
    "DMA of length 0",
    "corrupt page table",
};

elk_status elk_chip_modify(elk_tpu_bus *bus, uint32_t offset, uint64_t mask, uint64_t bits)
{
    uint64_t value;
    ELK_TRY(elk_chip_read(bus, offset, &value));
    return elk_chip_write(bus, offset, (value & ~mask) | bits);
}

elk_status elk_chip_poll(elk_tpu_bus *bus, uint32_t offset, uint64_t mask, uint64_t bits)
{
    const int64_t deadline_ns = elk_deadline_in(POLL_LIMIT_NS);
    for (;;) {
        /* Decided before the read, so that a descheduled thread reads once more before failing. */
        const bool is_last = elk_now_ns() > deadline_ns;
        uint64_t value;
        ELK_TRY(elk_chip_read(bus, offset, &value));
        if ((value & mask) == bits) return ELK_OK;
        if (is_last)
            return elk_fail(ELK_DEVICE_FAULT,
                            "register %#" PRIx32 " stayed at %#" PRIx64 " instead of %#" PRIx64,
                            offset, value & mask, bits);
        elk_sleep_until(elk_deadline_in(POLL_PAUSE_NS));
    }
}

static elk_status select_tiles(elk_tpu_bus *bus, uint64_t tiles)
{
    /* Writes to the tiles could overtake this one, unless it is read back. */
    ELK_TRY(elk_chip_write(bus, ELK_REG_TILE_CONFIG, tiles));
    return elk_chip_poll(bus, ELK_REG_TILE_CONFIG, ALL_TILES, tiles);
}

elk_status elk_chip_select_all_tiles(elk_tpu_bus *bus)
{
    return select_tiles(bus, ALL_TILES);
}

elk_status elk_chip_set_run_control(elk_tpu_bus *bus, elk_run_control control)
{
    for (size_t i = 0; i < ELK_COUNT_OF(scalar_run_registers); i++)
        ELK_TRY(elk_chip_write(bus, scalar_run_registers[i], control));
    ELK_TRY(elk_chip_select_all_tiles(bus));
    for (size_t i = 0; i < ELK_COUNT_OF(tile_run_registers); i++)
        ELK_TRY(elk_chip_write(bus, tile_run_registers[i], control));
    return ELK_OK;
}

elk_status elk_chip_check_errors(elk_tpu_bus *bus)
{
    uint64_t errors, first;
    ELK_TRY(elk_chip_read(bus, ELK_REG_ERROR_STATUS, &errors));
    if (errors == 0) return ELK_OK;
    ELK_TRY(elk_chip_read(bus, ELK_REG_FIRST_ERROR, &first));
    char names[ELK_MESSAGE_BYTES / 2] = "";
    size_t length = 0;
    for (size_t bit = 0; bit < ELK_COUNT_OF(error_names); bit++)
        if (errors >> bit & 1)
            length +=
                (size_t)snprintf(names + length, sizeof names - length, "%s, ", error_names[bit]);
    return elk_fail(ELK_DEVICE_FAULT,
                    "the chip reported a fatal error (%sstatus %#" PRIx64 ", first %#" PRIx64 ")",
                    names, errors, first);
}

elk_status elk_chip_selftest(elk_tpu_bus *bus)
{
    /* The tile selector does nothing by itself. These are tiles that exist, and with ALL_TILES they
     * set and clear each of its bits. */
    static const uint64_t patterns[] = {0x05, 0x0a};
    elk_status status = ELK_OK;
    for (size_t i = 0; i < ELK_COUNT_OF(patterns) && status == ELK_OK; i++)
        status = select_tiles(bus, patterns[i]);
    ELK_TRY(elk_chip_select_all_tiles(bus));
    return status == ELK_OK ? elk_chip_check_errors(bus) : status;
}

double elk_chip_clock_hz(elk_performance clock)
{
    return 500e6 / (1 << (ELK_PERFORMANCE_MAX - clock));
}
