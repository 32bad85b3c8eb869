/* Devices: finding, opening, watching and closing them. */
#ifndef ELKHORN_DEVICE_H
#define ELKHORN_DEVICE_H

#include "elkhorn/types.h"

/* The newest compiled-package format that this runtime reads. */
#define ELK_RUNTIME_VERSION 14

/* The library's release, such as "1.2.3". */
ELK_API const char *elk_version(void);

typedef struct elk_device elk_device;
typedef struct elk_package elk_package;

enum { ELK_URI_BYTES = 512 };

typedef struct elk_device_info {
    char uri[ELK_URI_BYTES];  /* canonical, such as "usb:0" */
    char kind[16];            /* "cpu", "usb", "sim", ... */
    char path[ELK_URI_BYTES]; /* where it is attached, or "" */
    char name[128];           /* for people */
    bool accelerator;         /* runs compiled models */
} elk_device_info;

/* `info` is valid during the call. */
typedef void (*elk_device_visitor)(void *user_data, const elk_device_info *info);

/* Visits the attached Edge TPUs in order, and then "cpu". Opens nothing. */
ELK_API elk_status elk_list_devices(elk_device_visitor visit, void *user_data);

/* Visits the devices that this process holds open. */
ELK_API elk_status elk_list_opened_devices(elk_device_visitor visit, void *user_data);

/* An Edge TPU's clock: 62.5, 125, 250 or 500 MHz. The default is 250 on USB and 500 on PCIe. */
typedef enum elk_performance {
    ELK_PERFORMANCE_DEFAULT = 0,
    ELK_PERFORMANCE_LOW = 1,
    ELK_PERFORMANCE_MEDIUM = 2,
    ELK_PERFORMANCE_HIGH = 3,
    ELK_PERFORMANCE_MAX = 4,
} elk_performance;

/* If the device is already open, an option left at zero is inherited and one that conflicts gives
 * ELK_DEVICE_BUSY. A device ignores the options that mean nothing to it. A remote device, or a pool
 * with one in it, is never shared: each handle shows its own credentials. */
typedef struct elk_open_options {
    size_t size;
    bool exclusive;        /* take a device that is not open, and share it with nobody */
    bool need_accelerator; /* with no URI: fail, rather than fall back to "cpu" */
    bool reload_firmware;  /* load it even if the stick has some */
    bool debug;            /* leave an Edge TPU's cores halted; running is refused */
    int32_t max_pending;   /* requests submitted and not complete; 256 */
    int32_t threads;       /* for host operators; the cores available */
    int32_t read_queue;    /* USB reads kept posted */
    elk_performance performance;
    const char *firmware; /* a path; else $ELKHORN_FIRMWARE, else the user's cache */

    /* For a remote device. All but the token are paths of PEM files, and need "grpcs". */
    const char *token;   /* a bearer token; else $ELKHORN_TOKEN */
    const char *ca;      /* who vouches for the server; else $ELKHORN_CA, else the system's list */
    const char *cert;    /* this client's certificate; else $ELKHORN_CERT */
    const char *key;     /* its private key; else $ELKHORN_KEY */
    bool token_in_clear; /* the token may travel unencrypted beyond loopback */
} elk_open_options;

/* Returns a new handle. A NULL `uri` means $ELKHORN_DEVICE, else the first available Edge TPU,
 * else "cpu". "pool" is every available Edge TPU as one device, and "pool:usb:0+cpu" the devices
 * listed. `options` may be NULL. */
ELK_API elk_status elk_device_open(const char *uri, const elk_open_options *options,
                                   elk_device **out_device);

/* What becomes of pending requests. */
typedef enum elk_stop_mode {
    ELK_STOP_DRAIN = 0,  /* all of them run */
    ELK_STOP_CANCEL = 1, /* the queued ones are cancelled */
    ELK_STOP_ABORT = 2,  /* and the active ones aborted */
} elk_stop_mode;

/* Refuses all further use of this handle, and stops its packages as elk_package_stop() does. */
ELK_API elk_status elk_device_stop(elk_device *device, elk_stop_mode mode, int64_t timeout_ns);

/* Closes this handle's packages, as elk_package_close() does. The last handle to close releases
 * the hardware. Idempotent; the handle stays valid until released. */
ELK_API elk_status elk_device_close(elk_device *device, bool cancel);

/* The last release closes the handle. Each package holds a reference. NULL is ignored. */
ELK_API void elk_device_retain(elk_device *device);
ELK_API void elk_device_release(elk_device *device);

/* Lives as long as the handle. */
ELK_API const elk_device_info *elk_device_get_info(const elk_device *device);

/* Visits the devices that do this one's work: a pool's members, those behind a server, or else
 * the device itself. */
ELK_API elk_status elk_device_list_members(elk_device *device, elk_device_visitor visit,
                                           void *user_data);

ELK_API bool elk_device_is_open(const elk_device *device);

/* False once closed, and from a fault or a failed self-test until the device has recovered. */
ELK_API bool elk_device_is_healthy(const elk_device *device);

/* What can be asked of a device. Asking for anything else gives ELK_UNSUPPORTED. */
typedef enum elk_capability {
    ELK_CAN_RUN_COMPILED = 1 << 0,
    ELK_CAN_RESET = 1 << 1,
    ELK_CAN_SELFTEST = 1 << 2,
    ELK_CAN_PREFER = 1 << 3,   /* elk_package_settings.preference */
    ELK_CAN_WATCHDOG = 1 << 4, /* the transfer and execution timeouts */
    ELK_CAN_REALTIME = 1 << 5,
    ELK_CAN_RAW_LAYOUT = 1 << 6,
    ELK_CAN_GUARD = 1 << 7, /* ELK_REQUEST_GUARD */
    ELK_CAN_READ_TEMPERATURE = 1 << 8,
    ELK_CAN_LOAD_BY_NAME = 1 << 9, /* elk_load_options.name */
} elk_capability;

/* A set of elk_capability bits. */
ELK_API uint32_t elk_device_capabilities(const elk_device *device);

/* How many requests the device works on at once: keep more than that pending to keep it busy. */
ELK_API int32_t elk_device_capacity(const elk_device *device);

/* Visits this handle's open packages, oldest first. Retain one to keep it past the call. */
ELK_API elk_status elk_device_list_packages(elk_device *device,
                                            void (*visit)(void *user_data, elk_package *package),
                                            void *user_data);

/* `name` is valid during the call. */
typedef void (*elk_name_visitor)(void *user_data, const char *name);

/* Visits the names that a remote device's server has given to models. */
ELK_API elk_status elk_device_list_served_names(elk_device *device, elk_name_visitor visit,
                                                void *user_data);

/* Cancels every queued request of this handle's packages. `out_count` may be NULL. */
ELK_API elk_status elk_device_cancel_all(elk_device *device, size_t *out_count);

/* Waits for the work on the hardware, resets the device and forgets cached parameters. Packages
 * stay loaded, and queued requests run afterwards. */
ELK_API elk_status elk_device_reset(elk_device *device);

/* Runs the device's own check and each package's known answers. ELK_DEVICE_FAULT if one fails. */
ELK_API elk_status elk_device_selftest(elk_device *device);

typedef enum elk_selftest_policy {
    ELK_SELFTEST_NEVER = 0,
    ELK_SELFTEST_ON_LOAD = 1,
    ELK_SELFTEST_EVERY_REQUEST = 2,
    ELK_SELFTEST_AT_INTERVAL = 3,
} elk_selftest_policy;

/* Shared by every handle on a device. To change one, get them all, change it and set them. */
typedef struct elk_device_settings {
    size_t size;
    int32_t max_pending;
    bool realtime; /* refuse requests that would make a periodic package late */
    elk_selftest_policy selftest_policy;
    int64_t selftest_interval_ns;
    double clock_hz;  /* what time estimates assume; setting it does not change the clock */
    double bandwidth; /* likewise, for the link, in bytes a second */
} elk_device_settings;

ELK_API elk_status elk_device_get_settings(elk_device *device, elk_device_settings *out_settings);
ELK_API elk_status elk_device_set_settings(elk_device *device, const elk_device_settings *settings);

/* Since the device was opened, over all its handles. */
typedef struct elk_device_stats {
    size_t size;
    uint64_t succeeded, failed, cancelled, expired; /* completed requests, by outcome */
    uint64_t refused;                               /* at submit: queue full, or would be late */
    uint64_t queued, active;
    int64_t latency_p50_ns, latency_p90_ns, latency_p99_ns; /* submit to success, within 4% */
    double utilisation; /* the share of the time with a request active */
    uint64_t parameter_uploads;
    uint64_t resets;
    double link_bits_per_second; /* 0 where there is no link */
    double celsius;              /* NaN where it cannot be read */
    elk_performance clock_level; /* ELK_PERFORMANCE_DEFAULT where there is none */
    bool throttled;
    int32_t threads; /* in use for host operators */
} elk_device_stats;

ELK_API elk_status elk_device_get_stats(elk_device *device, elk_device_stats *out_stats);

/* The pointers are valid during the call. */
typedef void (*elk_member_visitor)(void *user_data, const elk_device_info *info,
                                   const elk_device_stats *stats, bool healthy);

/* Visits each member of a pool, or each device of a pipeline, in order. Other devices have none. */
ELK_API elk_status elk_device_list_member_stats(elk_device *device, elk_member_visitor visit,
                                                void *user_data);

typedef enum elk_event_kind {
    ELK_EVENT_ERROR = 0, /* a fault of the device, or a failed self-test */
    ELK_EVENT_THERMAL = 1,
    ELK_EVENT_WATCHDOG = 2,
} elk_event_kind;

typedef struct elk_event {
    elk_event_kind kind;
    elk_status status;
    const char *message;
    double celsius;      /* NaN if unknown */
    uint64_t package_id; /* whose watchdog expired, else 0 */
    void *context;       /* that package's elk_package_settings.context */
} elk_event;

/* Called from any thread, one call at a time. It must not block or call into elkhorn. */
typedef void (*elk_event_callback)(void *user_data, const elk_event *event);

/* Replaces this handle's callback; NULL removes it. The old one has returned when this does. */
ELK_API elk_status elk_device_set_event_callback(elk_device *device, elk_event_callback callback,
                                                 void *user_data);

#endif
