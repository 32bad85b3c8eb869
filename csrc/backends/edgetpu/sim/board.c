/* The simulated board: power, register storage and alarms. */
#include "backends/edgetpu/sim/board.h"

#include "base/log.h"

/* A chip that has just been powered is asleep. */
#define POWER_AT_START (ELK_POWER_REQUEST_SLEEP | ELK_POWER_ASLEEP)

void elk_sim_violation(elk_sim_device *sim, const char *what)
{
    elk_log(ELK_LOG_ERROR, "%s: protocol violation: %s", sim->uri, what);
    sim->board.stalled = sim->board.core.frozen = true;
}

uint64_t *elk_sim_register(elk_sim_device *sim, uint32_t offset)
{
    elk_sim_board *board = &sim->board;
    size_t i = 0;
    while (i < board->register_count && board->registers[i].offset != offset) i++;
    if (i == ELK_SIM_REGISTERS) {
        elk_sim_violation(sim, "more registers were touched than the protocol has");
        i--;
    } else if (i == board->register_count) {
        board->registers[board->register_count++].offset = offset;
    }
    return &board->registers[i].value;
}

void elk_sim_power_on(elk_sim_device *sim, bool in_bootloader)
{
    sim->board = (elk_sim_board){.in_bootloader = in_bootloader};
    sim->cache_epoch++;
    sim->plugged_in = true;
    sim->connected = false;
    *elk_sim_register(sim, ELK_REG_POWER) = POWER_AT_START;
}

void elk_sim_raise_alarm(elk_sim_device *sim, elk_usb_alarm alarm)
{
    if (*elk_sim_register(sim, ELK_REG_ALARM_CONTROL(alarm))) sim->board.core.alarms |= 1u << alarm;
}
