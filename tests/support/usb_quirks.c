/* Preloaded in front of the scripted USB device, to play what it does not. For one stick:
 *
 *   QUIRK_WRITE_POOL=BYTES   the kernel's memory for pending writes
 *   QUIRK_ALARM=BITS         what every alarm says instead
 *   QUIRK_CROWD=1            the stick is listed 200 times
 */
#include <dlfcn.h>
#include <libusb-1.0/libusb.h>
#include <stdlib.h>

enum { MESSAGES = 0x01, ALARMS = 0x83, CROWD = 200 };

static libusb_transfer_cb_fn drivers_callback;
static long pending_bytes;

static void on_finished(struct libusb_transfer *transfer)
{
    const char *alarm = getenv("QUIRK_ALARM");
    if (transfer->endpoint == MESSAGES) pending_bytes -= transfer->length;
    if (transfer->endpoint == ALARMS && alarm)
        transfer->buffer[0] = (unsigned char)strtol(alarm, NULL, 10);
    drivers_callback(transfer);
}

int libusb_submit_transfer(struct libusb_transfer *transfer)
{
    int (*submit)(struct libusb_transfer *) = dlsym(RTLD_NEXT, "libusb_submit_transfer");
    if (transfer->endpoint != MESSAGES && transfer->endpoint != ALARMS) return submit(transfer);
    const char *pool = getenv("QUIRK_WRITE_POOL");
    const long bytes = transfer->endpoint == MESSAGES ? transfer->length : 0;
    if (pool && pending_bytes + bytes > strtol(pool, NULL, 10)) return LIBUSB_ERROR_NO_MEM;
    drivers_callback = transfer->callback;
    transfer->callback = on_finished;
    const int error = submit(transfer);
    if (error == 0) pending_bytes += bytes;
    return error;
}

static libusb_device **real_list, *crowd[CROWD + 1];

ssize_t libusb_get_device_list(libusb_context *ctx, libusb_device ***list)
{
    ssize_t (*get)(libusb_context *, libusb_device ***) =
        dlsym(RTLD_NEXT, "libusb_get_device_list");
    const ssize_t count = get(ctx, list);
    if (count < 1 || !getenv("QUIRK_CROWD")) return count;
    real_list = *list;
    for (size_t i = 0; i < CROWD; i++) crowd[i] = real_list[count - 1];
    *list = crowd;
    return CROWD;
}

void libusb_free_device_list(libusb_device **list, int unref_devices)
{
    void (*release)(libusb_device **, int) = dlsym(RTLD_NEXT, "libusb_free_device_list");
    release(list == crowd ? real_list : list, unref_devices);
}
