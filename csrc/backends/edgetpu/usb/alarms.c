/* Reading the alarm endpoint. */
#include "backends/edgetpu/usb/alarms.h"

#include "backends/edgetpu/usb/power.h"
#include "base/log.h"

/* An endpoint that fails every read at once must not keep a processor busy. */
#define REPOST_PAUSE_NS (100 * ELK_MILLISECOND)

/* Three times what the longest write takes over USB 2. */
#define STOPPED_CHIP_NS (100 * ELK_MILLISECOND)

enum { STOPPING_ALARMS = 1 << ELK_ALARM_FATAL | 1 << ELK_ALARM_THERMAL_SHUTDOWN };

/* As in libedgetpu, inference goes on without alarms. A watchdog still catches a chip that stops.
 */
static elk_status handle_read_failure(elk_usb_alarms *alarms, elk_usb_result result)
{
    if (result == ELK_USB_OK) return ELK_OK;
    const elk_status status = elk_usb_status(result);
    if (result == ELK_USB_GONE || result == ELK_USB_TAKEN) return status;
    elk_log(alarms->has_warned ? ELK_LOG_DEBUG : ELK_LOG_WARNING,
            "cannot read the Edge TPU's alarms: %s", elk_last_error());
    alarms->has_warned = true;
    alarms->repost_ns = elk_deadline_in(REPOST_PAUSE_NS);
    return ELK_OK;
}

static elk_status post_read(elk_usb_alarms *alarms)
{
    alarms->repost_ns = 0;
    alarms->read = (elk_usb_transfer){
        .endpoint = ELK_USB_ALARMS, .data = alarms->bytes, .length = sizeof alarms->bytes};
    return handle_read_failure(alarms,
                               alarms->transport->ops->submit(alarms->transport, &alarms->read));
}

elk_status elk_usb_alarms_start(elk_usb_alarms *alarms, elk_tpu_bus *bus,
                                elk_usb_transport *transport)
{
    *alarms = (elk_usb_alarms){.bus = bus, .transport = transport};
    return post_read(alarms);
}

elk_status elk_usb_alarms_collect(elk_usb_alarms *alarms)
{
    const elk_usb_transfer *read = &alarms->read;
    if (read->pending) return ELK_OK;
    if (alarms->repost_ns) return elk_now_ns() < alarms->repost_ns ? ELK_OK : post_read(alarms);
    if (read->result != ELK_USB_OK) return handle_read_failure(alarms, read->result);
    if (!alarms->unhandled) alarms->arrived_ns = elk_now_ns();
    if (read->moved > 0) alarms->unhandled |= alarms->bytes[0];
    return post_read(alarms);
}

elk_status elk_usb_alarms_handle(elk_usb_alarms *alarms)
{
    const uint32_t due = alarms->unhandled;
    alarms->unhandled = 0;
    return elk_usb_handle_alarms(alarms->bus, due);
}

int64_t elk_usb_alarms_deadline(const elk_usb_alarms *alarms, int64_t moved_ns)
{
    if (!(alarms->unhandled & STOPPING_ALARMS)) return ELK_FOREVER;
    return elk_later(alarms->arrived_ns, moved_ns) + STOPPED_CHIP_NS;
}
