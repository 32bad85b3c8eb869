/* Waking a USB Edge TPU and putting it to sleep, value for value as libedgetpu does. */
#include "backends/edgetpu/usb/power.h"

#include <math.h>

#include "base/log.h"
#include "base/os/clock.h"

enum {
    PHY_INACTIVE_MODES = 0x3f << 8,
    GATE_FIELD = 3 << 18,
    GATE_WHEN_IDLE = 1 << 18,
    GATE_NEVER = 2 << 18,
    ALL_CREDITS = 0xf,
    TILE_SLEEP_DELAYS = 30 << 8 | 2, /* to wake, to sleep */
    MEMORY_TEST_RESULTS = 7 << 16,
    MEMORY_TEST_MASKS = 7 << 20,
    BOOT_FAILURE_RESULTS = 3 << 16,
    BOOT_FAILURE_MASKS = 3 << 18,
    REPORT_BUS_ERRORS = 3,
    MONITOR_WRITE_ERROR = 0x40, /* from a monitor's register; the read error's follows it */
    CLOCKS_SHIFT = 28,
};

#define THERMAL_SOURCE_ON (UINT32_C(1) << 31)
#define SENSOR_SETTLING_NS (100 * ELK_MICROSECOND)

/* The core's divider in the low two bits; then a slow bus, and a slow microcontroller. */
static const uint32_t clock_settings[] = {
    [ELK_PERFORMANCE_LOW] = 0xf,
    [ELK_PERFORMANCE_MEDIUM] = 0x6,
    [ELK_PERFORMANCE_HIGH] = 0x5,
    [ELK_PERFORMANCE_MAX] = 0x0,
};

/* Sleep is the core's reset. */
static elk_status sleep_core(elk_tpu_bus *bus)
{
    uint64_t power;
    ELK_TRY(elk_chip_read(bus, ELK_REG_POWER, &power));
    if ((power & ELK_POWER_REQUEST) == ELK_POWER_REQUEST_SLEEP) return ELK_OK;
    ELK_TRY(elk_chip_write(bus, ELK_REG_POWER, power | ELK_POWER_REQUEST_SLEEP));
    ELK_TRY(elk_chip_poll(bus, ELK_REG_POWER, ELK_POWER_STATE, ELK_POWER_ASLEEP));
    ELK_TRY(elk_chip_write(bus, ELK_REG_BULK_CREDITS, ALL_CREDITS));
    return elk_chip_write(bus, ELK_REG_BULK_CREDITS, 0);
}

static elk_status reset_core(elk_tpu_bus *bus, elk_performance clock)
{
    /* The reset needs a running clock. */
    uint64_t gate;
    ELK_TRY(elk_chip_read(bus, ELK_REG_CLOCK_GATE, &gate));
    if ((gate & GATE_FIELD) == GATE_WHEN_IDLE)
        ELK_TRY(
            elk_chip_write(bus, ELK_REG_CLOCK_GATE, (gate & ~(uint64_t)GATE_FIELD) | GATE_NEVER));
    ELK_TRY(sleep_core(bus));

    ELK_TRY(elk_chip_modify(bus, ELK_REG_POWER, UINT32_C(0xf) << CLOCKS_SHIFT | ELK_POWER_REQUEST,
                            clock_settings[clock] << CLOCKS_SHIFT | ELK_POWER_REQUEST_WAKE));
    ELK_TRY(elk_chip_poll(bus, ELK_REG_POWER, ELK_POWER_STATE, 0));
    /* This reads 0 once the core is out of reset. */
    return elk_chip_poll(bus, ELK_REG_SCALAR_RUN, UINT64_MAX, 0);
}

static elk_status save_power_when_idle(elk_tpu_bus *bus)
{
    ELK_TRY(elk_chip_write(bus, ELK_REG_IDLE, 1));
    ELK_TRY(elk_chip_select_all_tiles(bus));
    ELK_TRY(elk_chip_write(bus, ELK_REG_DEEP_SLEEP, TILE_SLEEP_DELAYS));
    return elk_chip_modify(bus, ELK_REG_CLOCK_GATE, GATE_FIELD, GATE_WHEN_IDLE);
}

static elk_status switch_alarm_sources(elk_tpu_bus *bus, bool on)
{
    const uint32_t thermal = on ? THERMAL_SOURCE_ON : 0;
    ELK_TRY(elk_chip_modify(bus, ELK_REG_THERMAL_WARNING, THERMAL_SOURCE_ON, thermal));
    ELK_TRY(elk_chip_modify(bus, ELK_REG_MEMORY_TEST,
                            MEMORY_TEST_MASKS | (on ? MEMORY_TEST_RESULTS : 0),
                            on ? 0 : MEMORY_TEST_MASKS));
    ELK_TRY(elk_chip_modify(bus, ELK_REG_BOOT_FAILURES,
                            BOOT_FAILURE_MASKS | (on ? BOOT_FAILURE_RESULTS : 0),
                            on ? 0 : BOOT_FAILURE_MASKS));
    ELK_TRY(elk_chip_write(bus, ELK_REG_SLAVE_MONITOR, on));
    ELK_TRY(elk_chip_write(bus, ELK_REG_MASTER_MONITOR, on));
    ELK_TRY(elk_chip_write(bus, ELK_REG_SLAVE_ERROR_MASK, on ? REPORT_BUS_ERRORS : 0));
    ELK_TRY(elk_chip_write(bus, ELK_REG_MASTER_ERROR_MASK, on ? REPORT_BUS_ERRORS : 0));
    return elk_chip_modify(bus, ELK_REG_THERMAL_SHUTDOWN, THERMAL_SOURCE_ON, thermal);
}

elk_status elk_usb_power_up(elk_tpu_bus *bus, const elk_tpu_mode *mode, uint8_t event_mask,
                            size_t output_chunk_bytes)
{
    ELK_TRY(elk_chip_modify(bus, ELK_REG_PHY_MODES, PHY_INACTIVE_MODES, 0));
    ELK_TRY(reset_core(bus, mode->clock));
    ELK_TRY(save_power_when_idle(bus));
    ELK_TRY(elk_chip_write(bus, ELK_REG_EVENT_MASK, event_mask));
    ELK_TRY(elk_chip_write(bus, ELK_REG_MULTI_ENDPOINT, 0));
    ELK_TRY(elk_chip_write(bus, ELK_REG_OUTPUT_CHUNK, output_chunk_bytes / 8));
    ELK_TRY(elk_chip_set_run_control(bus, mode->halted ? ELK_CORES_HALT : ELK_CORES_RUN));
    for (int alarm = 0; alarm < ELK_ALARM_COUNT; alarm++)
        ELK_TRY(elk_chip_write(bus, ELK_REG_ALARM_CONTROL(alarm), 1));
    return switch_alarm_sources(bus, true);
}

elk_status elk_usb_power_down(elk_tpu_bus *bus)
{
    for (int alarm = ELK_ALARM_FATAL + 1; alarm < ELK_ALARM_COUNT; alarm++)
        ELK_TRY(elk_chip_write(bus, ELK_REG_ALARM_CONTROL(alarm), 0));
    ELK_TRY(switch_alarm_sources(bus, false));
    ELK_TRY(elk_chip_write(bus, ELK_REG_ALARM_CONTROL(ELK_ALARM_FATAL), 0));
    ELK_TRY(elk_chip_set_run_control(bus, ELK_CORES_HALT));
    return sleep_core(bus);
}

/* A thermal alarm counts only if the status register confirms its `event`. */
static elk_status handle_thermal(elk_tpu_bus *bus, uint32_t event)
{
    uint64_t status;
    ELK_TRY(elk_chip_read(bus, ELK_REG_THERMAL_STATUS, &status));
    const uint64_t happened = status & event;
    ELK_TRY(elk_chip_write(bus, ELK_REG_THERMAL_STATUS, status | happened >> 2));
    if (happened == ELK_THERMAL_WARNED) bus->thermal_warning = true;
    if (happened != ELK_THERMAL_SHUT_DOWN) return ELK_OK;
    return elk_fail(ELK_DEVICE_FAULT, "the chip overheated and made a thermal shutdown. Cool it, "
                                      "or open it at a lower performance");
}

static elk_status clear_bus_errors(elk_tpu_bus *bus, uint32_t monitor)
{
    for (uint32_t offset = MONITOR_WRITE_ERROR; offset <= MONITOR_WRITE_ERROR + 4; offset += 4) {
        uint64_t happened;
        ELK_TRY(elk_chip_read(bus, monitor + offset, &happened));
        if (!happened) continue;
        elk_log(ELK_LOG_WARNING, "the Edge TPU reports a bus error in register %#x",
                monitor + offset);
        ELK_TRY(elk_chip_write(bus, monitor, 0));
        ELK_TRY(elk_chip_write(bus, monitor, 1));
    }
    return ELK_OK;
}

static elk_status handle_alarm(elk_tpu_bus *bus, elk_usb_alarm alarm)
{
    switch (alarm) {
    case ELK_ALARM_FATAL: return elk_chip_check_errors(bus);
    case ELK_ALARM_THERMAL_SHUTDOWN: return handle_thermal(bus, ELK_THERMAL_SHUT_DOWN);
    case ELK_ALARM_BUS_ERROR:
        ELK_TRY(clear_bus_errors(bus, ELK_REG_SLAVE_MONITOR));
        return clear_bus_errors(bus, ELK_REG_MASTER_MONITOR);
    case ELK_ALARM_SELFTEST:
        elk_log(ELK_LOG_WARNING, "the Edge TPU reports on its memory test or its clocks");
        /* Writing the results back as read clears them. */
        ELK_TRY(elk_chip_modify(bus, ELK_REG_MEMORY_TEST, 0, 0));
        return elk_chip_modify(bus, ELK_REG_BOOT_FAILURES, 0, 0);
    default: return handle_thermal(bus, ELK_THERMAL_WARNED);
    }
}

elk_status elk_usb_handle_alarms(elk_tpu_bus *bus, uint32_t alarms)
{
    for (int alarm = 0; alarm < ELK_ALARM_COUNT; alarm++) {
        if (!(alarms >> alarm & 1)) continue;
        ELK_TRY(handle_alarm(bus, (elk_usb_alarm)alarm));
        ELK_TRY(elk_chip_write(bus, ELK_REG_ALARM_STATUS(alarm), 0));
    }
    return ELK_OK;
}

elk_status elk_usb_start_sensor(elk_tpu_bus *bus)
{
    ELK_TRY(elk_chip_modify(bus, ELK_REG_SENSOR_CLOCK, 0, ELK_SENSOR_CLOCK_ON));
    ELK_TRY(elk_chip_modify(bus, ELK_REG_THERMAL_SHUTDOWN, 0, ELK_SENSOR_POWER_ON));
    elk_sleep_until(elk_deadline_in(SENSOR_SETTLING_NS));
    return elk_chip_modify(bus, ELK_REG_THERMAL_STATUS, 0, ELK_SENSOR_ON);
}

elk_status elk_usb_read_sensor(elk_tpu_bus *bus, double *out_celsius)
{
    uint64_t status;
    ELK_TRY(elk_chip_read(bus, ELK_REG_THERMAL_STATUS, &status));
    const uint32_t reading = status >> ELK_SENSOR_SHIFT & ELK_SENSOR_NO_READING;
    *out_celsius = reading == ELK_SENSOR_NO_READING
                       ? NAN
                       : ELK_SENSOR_CELSIUS_AT_ZERO - reading * ELK_SENSOR_CELSIUS_STEP;
    return ELK_OK;
}
