/* Preloaded in front of the scripted USB device, to play what it does not. For one stick:
 *
 *   QUIRK_WRITE_POOL=BYTES   the kernel's memory for pending writes
 *   QUIRK_ALARM=BITS         what every alarm says instead
 *   QUIRK_ALARM_STATUS=N     every read of the alarms ends at once, with this libusb status
 *   QUIRK_CROWD=1            the stick is listed 200 times
 *   QUIRK_SILENT_MS=MS       it answers no control request for so long after a reset
 *   QUIRK_LATE_MS=MS         a control request that times out does so this much later
 *   QUIRK_SLOW_RESET=N       the kernel takes a minute over the Nth reset
 *   QUIRK_KEEP_STALLS=1      only a reset of the port clears a stall
 *
 * A control request beside a write that the chip has not taken is always a hazard in the trace, and
 * each read of outputs or events is a line "usb read ENDPOINT".
 */
#include <dlfcn.h>
#include <libusb-1.0/libusb.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGES = 0x01, OUTPUTS = 0x81, EVENTS = 0x82, ALARMS = 0x83, CROWD = 200 };

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static libusb_transfer_cb_fn drivers_callback;
static long pending_bytes, silent_until_ms;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void trace(const char *line)
{
    const char *path = getenv("SCRIPTED_TPU_TRACE");
    FILE *file = path ? fopen(path, "ae") : NULL;
    if (!file) return;
    fprintf(file, "0 %s\n", line);
    fclose(file);
}

static void on_finished(struct libusb_transfer *transfer)
{
    if (transfer->endpoint == MESSAGES) pending_bytes -= transfer->length;
    if (transfer->endpoint == ALARMS && setting("QUIRK_ALARM"))
        transfer->buffer[0] = (unsigned char)setting("QUIRK_ALARM");
    if (transfer->endpoint == ALARMS && setting("QUIRK_ALARM_STATUS"))
        transfer->status = (enum libusb_transfer_status)setting("QUIRK_ALARM_STATUS");
    drivers_callback(transfer);
}

int libusb_submit_transfer(struct libusb_transfer *transfer)
{
    const int endpoint = transfer->endpoint;
    if (endpoint == OUTPUTS || endpoint == EVENTS)
        trace(endpoint == OUTPUTS ? "usb read 81" : "usb read 82");
    if (endpoint != MESSAGES && endpoint != ALARMS) return REAL(libusb_submit_transfer)(transfer);
    const long pool = setting("QUIRK_WRITE_POOL");
    const long bytes = endpoint == MESSAGES ? transfer->length : 0;
    if (pool && pending_bytes + bytes > pool) return LIBUSB_ERROR_NO_MEM;
    drivers_callback = transfer->callback;
    transfer->callback = on_finished;
    const int error = REAL(libusb_submit_transfer)(transfer);
    if (error == 0) pending_bytes += bytes;
    if (error == 0 && endpoint == ALARMS && setting("QUIRK_ALARM_STATUS"))
        libusb_cancel_transfer(transfer);
    return error;
}

int libusb_control_transfer(libusb_device_handle *dev_handle, uint8_t request_type,
                            uint8_t bRequest, uint16_t wValue, uint16_t wIndex, unsigned char *data,
                            uint16_t wLength, unsigned int timeout)
{
    if (pending_bytes > 0) trace("hazard a control request beside a pending write");
    if (now_ms() < silent_until_ms) return LIBUSB_ERROR_IO;
    return REAL(libusb_control_transfer)(dev_handle, request_type, bRequest, wValue, wIndex, data,
                                         wLength, timeout + (unsigned)setting("QUIRK_LATE_MS"));
}

int libusb_reset_device(libusb_device_handle *dev_handle)
{
    static long resets;
    if (++resets == setting("QUIRK_SLOW_RESET")) sleep(60);
    silent_until_ms = now_ms() + setting("QUIRK_SILENT_MS");
    return REAL(libusb_reset_device)(dev_handle);
}

int libusb_clear_halt(libusb_device_handle *dev_handle, unsigned char endpoint)
{
    return setting("QUIRK_KEEP_STALLS") ? 0 : REAL(libusb_clear_halt)(dev_handle, endpoint);
}

static libusb_device **real_list, *crowd[CROWD + 1];

ssize_t libusb_get_device_list(libusb_context *ctx, libusb_device ***list)
{
    const ssize_t count = REAL(libusb_get_device_list)(ctx, list);
    if (count < 1 || !getenv("QUIRK_CROWD")) return count;
    real_list = *list;
    for (size_t i = 0; i < CROWD; i++) crowd[i] = real_list[count - 1];
    *list = crowd;
    return CROWD;
}

void libusb_free_device_list(libusb_device **list, int unref_devices)
{
    REAL(libusb_free_device_list)(list == crowd ? real_list : list, unref_devices);
}
