/* Implements bus.h for the PCIe Edge TPU, from node.c, queue.c and mapping.c. Starting and
 * stopping write the registers in the order that libedgetpu does. */
#include "backends/edgetpu/pci/bus.h"

#include <stdio.h>

#include "backends/edgetpu/chip.h"
#include "backends/edgetpu/pci/mapping.h"
#include "backends/edgetpu/pci/queue.h"
#include "base/log.h"
#include "base/os/clock.h"

enum { REG_DMA_PAUSE = 0x486d8, REG_DMA_PAUSED = 0x486e0, REG_DMA_BURST_LIMIT = 0x487a8 };

/* One lane of PCIe 2, and what its line code and packet headers leave of that. */
#define LINK_BITS_PER_SECOND 5e9
#define LINK_BYTES_PER_SECOND 400e6

#define RESET_SPACING_NS (100 * ELK_MILLISECOND)
#define LONGEST_WAIT_NS (100 * ELK_MILLISECOND) /* how soon a run notices that the chip is gone */
#define HEAT_CHECK_INTERVAL_NS ELK_SECOND

typedef struct pci_bus {
    elk_tpu_bus base;
    elk_pci_node node;
    elk_pci_queue queue;
    elk_pci_mapper mapper;
    elk_tpu_run *run; /* on the chip */
    bool running;
    bool needs_reset; /* it has run since the kernel last reset it */
    int64_t next_heat_check_ns;
    char fetching[96], executing[96]; /* the stages of a run */
} pci_bus;

static pci_bus *pci_of(elk_tpu_bus *bus)
{
    return ELK_CONTAINER(bus, pci_bus, base);
}

static elk_status pci_read_register(elk_tpu_bus *bus, uint32_t offset, uint64_t *out_value)
{
    return elk_pci_node_read(&pci_of(bus)->node, offset, out_value);
}

static elk_status pci_write_register(elk_tpu_bus *bus, uint32_t offset, uint64_t value)
{
    return elk_pci_node_write(&pci_of(bus)->node, offset, value);
}

static elk_status pci_start(elk_tpu_bus *bus, const elk_tpu_mode *mode)
{
    pci_bus *pci = pci_of(bus);
    if (pci->needs_reset) ELK_TRY(elk_pci_node_reset(&pci->node));
    pci->needs_reset = true;
    ELK_TRY(elk_pci_node_start_clock(&pci->node, mode->clock));
    ELK_TRY(elk_chip_check_errors(bus));
    ELK_TRY(elk_chip_write(bus, REG_DMA_BURST_LIMIT, 0));
    ELK_TRY(elk_pci_node_partition(&pci->node));
    ELK_TRY(elk_pci_queue_enable(&pci->queue, bus, &pci->node));
    pci->running = true;
    ELK_TRY(elk_chip_set_run_control(bus, mode->halted ? ELK_CORES_HALT : ELK_CORES_RUN));
    return elk_pci_queue_enable_interrupts(&pci->queue);
}

static elk_status shut_down(pci_bus *pci)
{
    pci->running = false;
    ELK_TRY(elk_chip_write(&pci->base, REG_DMA_PAUSE, 1));
    ELK_TRY(elk_chip_poll(&pci->base, REG_DMA_PAUSED, 1, 1));
    ELK_TRY(elk_chip_set_run_control(&pci->base, ELK_CORES_HALT));
    ELK_TRY(elk_pci_queue_disable(&pci->queue));
    return elk_pci_queue_free_ring(&pci->queue);
}

/* Even a chip that would not pause cannot reach memory that is unmapped. */
static void withdraw_from_chip(pci_bus *pci)
{
    elk_pci_space_clear(&pci->mapper.space);
    elk_pci_queue_release(&pci->queue);
    pci->run = NULL;
}

static elk_status pci_stop(elk_tpu_bus *bus)
{
    ELK_TRY(shut_down(pci_of(bus)));
    withdraw_from_chip(pci_of(bus));
    return ELK_OK;
}

static void pci_abort(elk_tpu_bus *bus)
{
    pci_bus *pci = pci_of(bus);
    /* Closing the node, which comes next, resets the chip whatever its state. */
    if (pci->running && shut_down(pci) != ELK_OK) elk_log(ELK_LOG_DEBUG, "%s", elk_last_error());
    withdraw_from_chip(pci);
}

static elk_status pci_diagnose(elk_tpu_bus *bus, elk_status symptom)
{
    (void)symptom;
    uint64_t unused;
    return elk_chip_read(bus, ELK_REG_ERROR_STATUS, &unused);
}

static elk_status pci_connect(elk_tpu_bus *bus)
{
    pci_bus *pci = pci_of(bus);
    elk_pci_node_close(&pci->node);
    pci->needs_reset = false;
    return elk_pci_node_open(&pci->node);
}

static void describe_stage(const pci_bus *pci, elk_tpu_progress *progress)
{
    const bool is_fetching = elk_pci_queue_is_fetching(&pci->queue);
    progress->stage = is_fetching ? pci->fetching : pci->executing;
    progress->watchdog = is_fetching ? ELK_WATCHDOG_TRANSFER : ELK_WATCHDOG_EXECUTION;
}

static elk_status pci_begin(elk_tpu_bus *bus, elk_tpu_run *run, elk_tpu_progress *progress)
{
    pci_bus *pci = pci_of(bus);
    uint64_t code_address;
    ELK_TRY(elk_pci_mapper_lend(&pci->mapper, run, &code_address));
    pci->run = run;
    ELK_TRY(elk_pci_queue_submit(&pci->queue, run->executable, code_address));
    progress->since_ns = elk_now_ns();
    describe_stage(pci, progress);
    return ELK_OK;
}

static elk_status pci_read_celsius(elk_tpu_bus *bus, double *out_celsius)
{
    const bool was_throttled = bus->throttled;
    *out_celsius = elk_pci_read_celsius(pci_of(bus)->node.module, &bus->throttled);
    if (bus->throttled && !was_throttled) bus->thermal_warning = true;
    return ELK_OK;
}

/* The kernel does not report that it throttles a hot chip, so the temperature is checked. */
static elk_status check_heat(pci_bus *pci)
{
    if (elk_now_ns() < pci->next_heat_check_ns) return ELK_OK;
    pci->next_heat_check_ns = elk_deadline_in(HEAT_CHECK_INTERVAL_NS);
    double celsius;
    return pci_read_celsius(&pci->base, &celsius);
}

static elk_status pci_wait(elk_tpu_bus *bus, int64_t until_ns, elk_tpu_progress *progress)
{
    pci_bus *pci = pci_of(bus);
    bool moved;
    ELK_TRY(check_heat(pci));
    ELK_TRY(elk_pci_queue_wait(&pci->queue, elk_earlier(until_ns, elk_deadline_in(LONGEST_WAIT_NS)),
                               &moved));
    if (!moved) return ELK_OK;
    progress->since_ns = elk_now_ns();
    describe_stage(pci, progress);
    if (pci->queue.executing || elk_pci_queue_is_fetching(&pci->queue)) return ELK_OK;
    ELK_TRY(elk_pci_mapper_take_back(&pci->mapper, pci->run));
    pci->run = NULL;
    progress->done = true;
    return ELK_OK;
}

static elk_status pci_watch(elk_tpu_bus *bus)
{
    elk_tpu_progress unused = {0};
    return pci_wait(bus, 0, &unused);
}

static void pci_forget(elk_tpu_bus *bus, elk_tpu_run *run)
{
    elk_pci_mapper_forget(&pci_of(bus)->mapper, run);
}

static elk_status pci_load(elk_tpu_bus *bus, const elk_tpu_model *model,
                           const elk_model_source *source)
{
    (void)bus, (void)source;
    for (size_t i = 0; i < model->step_count; i++) {
        ELK_TRY(elk_pci_check_executable(model->steps[i].package.caching));
        ELK_TRY(elk_pci_check_executable(model->steps[i].package.main));
    }
    return ELK_OK;
}

static void pci_destroy(elk_tpu_bus *bus)
{
    elk_pci_node_release(&pci_of(bus)->node);
    free(pci_of(bus));
}

static const elk_tpu_bus_ops pci_ops = {
    .destroy = pci_destroy,
    .connect = pci_connect,
    .start = pci_start,
    .stop = pci_stop,
    .abort = pci_abort,
    .diagnose = pci_diagnose,
    .reconnect = pci_connect,
    .begin = pci_begin,
    .wait = pci_wait,
    .watch = pci_watch,
    .read_register = pci_read_register,
    .write_register = pci_write_register,
    .read_celsius = pci_read_celsius,
    .forget = pci_forget,
    .load = pci_load,
};

static elk_status choose_mapping(bool *out_keeps_mapped)
{
    const char *remap = getenv("ELKHORN_PCI_REMAP");
    const bool remaps = remap && !strcmp(remap, "1");
    if (remap && remap[0] && !remaps && strcmp(remap, "0") != 0)
        return elk_fail(ELK_INVALID_ARGUMENT, "$ELKHORN_PCI_REMAP must be 0 or 1, not '%.100s'",
                        remap);
    *out_keeps_mapped = !remaps && elk_pci_dma_is_coherent();
    return ELK_OK;
}

elk_status elk_pci_bus_create(long module, elk_tpu_bus **out_bus)
{
    bool keeps_mapped;
    ELK_TRY(choose_mapping(&keeps_mapped));
    pci_bus *pci = calloc(1, sizeof *pci);
    if (!pci) return elk_out_of_memory();
    pci->node = elk_pci_closed_node(module);
    pci->base =
        (elk_tpu_bus){.ops = &pci_ops,
                      /* As libedgetpu does. The kernel driver slows a module that gets hot. */
                      .default_clock = ELK_PERFORMANCE_MAX,
                      .open_limit_ns = ELK_TPU_MAX_WAIT_NS,
                      .reset_spacing_ns = RESET_SPACING_NS,
                      .link_bits_per_second = LINK_BITS_PER_SECOND,
                      .bandwidth = LINK_BYTES_PER_SECOND};
    elk_pci_mapper_init(&pci->mapper, &pci->node, keeps_mapped);
    const char *path = pci->node.path.text;
    snprintf(pci->fetching, sizeof pci->fetching, "waiting for %s to read instructions", path);
    snprintf(pci->executing, sizeof pci->executing, "waiting for %s to finish a run", path);
    elk_log(ELK_LOG_INFO, "%s: inputs and outputs %s", path,
            keeps_mapped ? "stay mapped" : "are mapped for each run");
    *out_bus = &pci->base;
    return ELK_OK;
}
