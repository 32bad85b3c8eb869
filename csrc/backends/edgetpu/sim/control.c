/* Register reads and writes, and the bootloader's DFU requests. */
#include "backends/edgetpu/sim/control.h"

#include <math.h>

#include "backends/edgetpu/sim/board.h"

static void sleep_core(elk_sim_device *sim) ELK_REQUIRES(sim->lock)
{
    elk_sim_board *board = &sim->board;
    board->core = (elk_sim_core){0};
    board->computes_nothing = board->used_scratch;
    sim->cache_epoch++;
    for (size_t i = 0; i < board->register_count; i++)
        if (board->registers[i].offset >= ELK_REG_CORE_FIRST) board->registers[i].value = 0;
}

static uint64_t sensor_reading(elk_sim_device *sim) ELK_REQUIRES(sim->lock)
{
    const bool is_on = *elk_sim_register(sim, ELK_REG_SENSOR_CLOCK) & ELK_SENSOR_CLOCK_ON &&
                       (*elk_sim_register(sim, ELK_REG_THERMAL_SHUTDOWN) & ELK_SENSOR_POWER_ON) ==
                           ELK_SENSOR_POWER_ON &&
                       *elk_sim_register(sim, ELK_REG_THERMAL_STATUS) & ELK_SENSOR_ON;
    if (!is_on || isnan(sim->settings.celsius)) return ELK_SENSOR_NO_READING;
    const double steps =
        (ELK_SENSOR_CELSIUS_AT_ZERO - sim->settings.celsius) / ELK_SENSOR_CELSIUS_STEP;
    return (uint64_t)round(fmax(0, fmin(steps, ELK_SENSOR_NO_READING - 1)));
}

static uint64_t read_register(elk_sim_device *sim, uint32_t offset) ELK_REQUIRES(sim->lock)
{
    const uint64_t value = *elk_sim_register(sim, offset);
    if (offset == ELK_REG_THERMAL_STATUS) return value | sensor_reading(sim) << ELK_SENSOR_SHIFT;
    return offset == ELK_REG_TILE_CONFIG && sim->board.core.register_stuck ? value | 1 : value;
}

static void write_register(elk_sim_device *sim, uint32_t offset, uint64_t value)
    ELK_REQUIRES(sim->lock)
{
    uint64_t *stored = elk_sim_register(sim, offset);
    if (offset == ELK_REG_POWER) {
        sim->board.awake = (value & ELK_POWER_REQUEST) != ELK_POWER_REQUEST_SLEEP;
        value = (value & ~(uint64_t)ELK_POWER_STATE) | (sim->board.awake ? 0 : ELK_POWER_ASLEEP);
        if (!sim->board.awake) sleep_core(sim);
    } else if (offset == ELK_REG_THERMAL_STATUS) {
        const uint64_t happened = *stored & (ELK_THERMAL_SHUT_DOWN | ELK_THERMAL_WARNED);
        value = (happened & ~(value << 2)) | (value & ELK_SENSOR_ON);
    }
    *stored = value;
}

static bool access_register(elk_sim_device *sim, elk_usb_setup setup, uint8_t *data)
    ELK_REQUIRES(sim->lock)
{
    const uint32_t offset = (uint32_t)setup.index << 16 | setup.value;
    const bool is_wide = setup.request == ELK_USB_READ_64 || setup.request == ELK_USB_WRITE_64;
    const bool is_core = offset >= ELK_REG_CORE_FIRST;
    if (is_wide != is_core || setup.length != (is_wide ? 8 : 4)) {
        elk_sim_violation(sim, "a register was accessed with the wrong width");
        return false;
    }
    if (is_core && !sim->board.awake) {
        elk_sim_violation(sim, "a register of the core was touched while it sleeps");
        return false;
    }
    if (setup.request == ELK_USB_READ_64 || setup.request == ELK_USB_READ_32)
        elk_usb_store(data, setup.length, read_register(sim, offset));
    else
        write_register(sim, offset, elk_usb_load(data, setup.length));
    return true;
}

static bool download(elk_sim_board *board, elk_usb_setup setup, const uint8_t *data)
{
    if (!board->downloading) board->image_bytes = 0;
    const size_t at = board->image_bytes;
    if (setup.length > ELK_SIM_DFU_BLOCK || at + setup.length > sizeof board->image ||
        setup.value != elk_divide_up(at, ELK_SIM_DFU_BLOCK))
        return false;
    memcpy(board->image + at, data, setup.length);
    board->image_bytes += setup.length;
    board->downloading = setup.length > 0;
    board->has_image = !board->downloading && at > 0;
    return true;
}

static bool serve_bootloader(elk_sim_board *board, elk_usb_setup setup, uint8_t *data,
                             size_t *out_moved)
{
    if (setup.request == ELK_DFU_DOWNLOAD) return download(board, setup, data);
    if (setup.request == ELK_DFU_UPLOAD) {
        const size_t at =
            elk_min_size((size_t)setup.value * ELK_SIM_DFU_BLOCK, sizeof board->image);
        *out_moved = elk_min_size(setup.length, sizeof board->image - at);
        memcpy(data, board->image + at, *out_moved);
        return true;
    }
    if (setup.request != ELK_DFU_GET_STATUS || setup.length != ELK_DFU_STATUS_BYTES) return false;
    memset(data, 0, setup.length);
    data[ELK_DFU_STATE_AT] = board->downloading ? ELK_DFU_DOWNLOADING : ELK_DFU_IDLE;
    return true;
}

bool elk_sim_control(elk_sim_device *sim, elk_usb_setup setup, uint8_t *data, size_t *out_moved)
{
    *out_moved = setup.length;
    if (sim->board.in_bootloader) return serve_bootloader(&sim->board, setup, data, out_moved);
    switch (setup.request) {
    case ELK_DFU_DETACH: sim->board.detach_asked = true; return true;
    case ELK_USB_READ_32:
    case ELK_USB_READ_64:
    case ELK_USB_WRITE_32:
    case ELK_USB_WRITE_64: return access_register(sim, setup, data);
    default: return false;
    }
}
