/* One table of flags drives the parser, the defaults and the help. */
#include "server/options.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/support/text_files.h"
#include "wire/protocol.h"

#define DEFAULT_ADDRESS "127.0.0.1:8001"
#define TOKEN_VARIABLE "ELKHORN_TOKEN"

enum { MANY = 1 << 20 };

struct flag {
    const char *name, *value, *help;
    enum { SWITCH, TEXT, LIST, NUMBER } kind;
    size_t offset;
    int least, most, initial; /* `initial` is not shown if it is 0 or INT_MAX */
};

#define AT(field) .offset = offsetof(struct options, field)
#define RANGE(field, ...) NUMBER, AT(field), __VA_ARGS__

static const struct flag flags[] = {
    {"listen", "ADDRESS", "HOST:PORT or unix:PATH; repeats (" DEFAULT_ADDRESS ")", LIST,
     AT(listen)},
    {"model", "NAME=PATH", "a model to serve; repeats", LIST, AT(models)},
    {"shape", "NAME=INPUT:1,8", "fix the shape of a model's input; repeats", LIST, AT(shapes)},
    {"device", "URI", "what runs the models ($ELKHORN_DEVICE, an Edge TPU, cpu)", TEXT, AT(device)},
    {"performance", "LEVEL", "an Edge TPU's clock: low, medium, high or max (high)", TEXT,
     AT(performance_name)},
    {"firmware", "PATH", "the USB Accelerator's firmware", TEXT, AT(firmware)},
    {"threads", "N", "for host operators (the cores available)", RANGE(threads, 1, 256, 0)},
    {"twin", "NAME=PATH", "on sim, the uncompiled form of a model; repeats", LIST, AT(twins)},

    {"tls-cert", "PATH", "the server's certificate chain, in PEM", TEXT, AT(tls_cert)},
    {"tls-key", "PATH", "its private key", TEXT, AT(tls_key)},
    {"tls-client-ca", "PATH", "require client certificates from this authority", TEXT,
     AT(tls_client_ca)},
    {"token-file", "PATH", "require this bearer token ($" TOKEN_VARIABLE ")", TEXT, AT(token_file)},
    {"allow-anyone", NULL, "beyond loopback, let anyone connect over TLS", SWITCH,
     AT(allow_anyone)},
    {"insecure", NULL, "beyond loopback, do without TLS; with no token, let anyone connect", SWITCH,
     AT(insecure)},
    {"allow-upload", NULL, "let clients load models of their own", SWITCH, AT(allow_upload)},
    {"public-key", "PATH", "require uploads to be signed with this minisign key", TEXT,
     AT(public_key_file)},

    {"max-priority", "N", "lower any higher priority to this (no cap)",
     RANGE(max_priority, INT_MIN, INT_MAX, INT_MAX)},
    {"max-pending", "N", "requests in the device's queue", RANGE(max_pending, 1, MANY, 256)},
    {"max-client-pending", "N", "those of one client (a quarter)",
     RANGE(max_client_pending, 1, MANY, 0)},
    {"max-batch", "N", "items in a request", RANGE(max_batch, 1, ELK_MAX_BATCH, 64)},
    {"max-connections", "N", "open connections", RANGE(max_connections, 1, MANY, 1000)},
    {"max-streams", "N", "calls on one connection", RANGE(max_streams, 3, MANY, 100)},
    {"max-calls", "N", "calls on all connections", RANGE(max_calls, 1, MANY, 4096)},
    {"max-states", "N", "states of stateful models", RANGE(max_states, 1, MANY, 128)},
    {"max-uploads", "N", "uploaded models that are kept", RANGE(max_uploads, 1, MANY, 16)},
    {"max-upload-mib", "N", "the size of one", RANGE(max_upload_mib, 1, 2047, 60)},
    {"max-message-mib", "N", "the size of a message", RANGE(max_message_mib, 1, 2047, 64)},
    {"max-memory-mib", "N", "what requests and replies may hold",
     RANGE(max_memory_mib, 1, SIZE_MAX > UINT32_MAX ? MANY : 2047, 512)},
    {"max-run-seconds", "N", "how long one request may keep the device",
     RANGE(max_run_seconds, 1, MANY, 300)},
    {"idle-seconds", "N", "how long a message may stall, or a sequence be idle",
     RANGE(idle_seconds, 1, MANY, 120)},
    {"drain-seconds", "N", "how long calls may go on after SIGTERM",
     RANGE(drain_seconds, 0, MANY, 10)},

    {"json", NULL, "print the addresses as one line of JSON, once listening", SWITCH, AT(json)},
    {"verbose", NULL, "log every refusal", SWITCH, AT(verbose)},
    {"help", NULL, "show this text", SWITCH, AT(help)},
};

void options_print_help(void)
{
    puts("usage: elkhorn serve [OPTION]... --model NAME=PATH...\n\n"
         "Serves models over gRPC, with the Open Inference Protocol. Defaults are in brackets.\n");
    for (const struct flag *flag = flags; flag < flags + ELK_COUNT_OF(flags); flag++) {
        char usage[32];
        snprintf(usage, sizeof usage, "--%s %s", flag->name, flag->value ? flag->value : "");
        printf("  %-24s%s", usage, flag->help);
        if (flag->initial != 0 && flag->initial != INT_MAX) printf(" (%d)", flag->initial);
        putchar('\n');
    }
    puts("\nexample:\n"
         "  elkhorn serve --listen 127.0.0.1:8001 --device usb --model birds=birds_edgetpu.tflite\n"
         "\nexit status:\n"
         "  0  stopped by SIGINT or SIGTERM\n"
         "  1  it could not start\n"
         "  2  a wrong command line");
}

static bool read_token(struct options *options, struct problem *problem)
{
    const char *source = options->token_file, *variable = getenv(TOKEN_VARIABLE);
    if (source) {
        if (!read_text_file(source, &options->memory, &options->token, problem)) return false;
    } else if (variable) {
        source = "$" TOKEN_VARIABLE;
        char *copy = elk_arena_format(&options->memory, "%s", variable);
        if (!copy) return fail_out_of_memory(problem);
        options->token = trim(copy);
    } else {
        return true;
    }

    size_t length = 0;
    while (isprint((unsigned char)options->token[length])) length++;
    if (length == 0 || length > ELK_MAX_TOKEN_BYTES || options->token[length])
        return fail_invalid(problem, "the token in %s must be one line of 1 to %d ASCII characters",
                            source, ELK_MAX_TOKEN_BYTES);
    return true;
}

static bool read_performance(struct options *options, struct problem *problem)
{
    static const char *const names[] = {"low", "medium", "high", "max"};
    if (!options->performance_name) return true;
    for (size_t i = 0; i < ELK_COUNT_OF(names); i++)
        if (!strcmp(options->performance_name, names[i]))
            options->performance = (elk_performance)(ELK_PERFORMANCE_LOW + i);
    return options->performance != ELK_PERFORMANCE_DEFAULT ||
           fail_invalid(problem, "--performance wants low, medium, high or max, got '%s'",
                        options->performance_name);
}

static bool complete(struct options *options, struct problem *problem)
{
    if (!options->models.count && !options->allow_upload)
        return fail_invalid(problem, "nothing to serve: give --model NAME=PATH or --allow-upload");
    for (size_t i = 0; i < options->models.count; i++)
        if (!strchr(options->models.items[i], '='))
            return fail_invalid(problem, "--model wants NAME=PATH, got '%s'",
                                options->models.items[i]);
    if (!options->tls_cert != !options->tls_key)
        return fail_invalid(problem, "--tls-cert and --tls-key go together");
    if (options->tls_client_ca && !options->tls_cert)
        return fail_invalid(problem, "--tls-client-ca needs --tls-cert and --tls-key");
    if (options->public_key_file && !options->allow_upload)
        return fail_invalid(problem, "--public-key checks uploads, so it needs --allow-upload");

    if (!options->listen.count) options->listen.items[options->listen.count++] = DEFAULT_ADDRESS;
    if (!options->max_client_pending)
        options->max_client_pending = client_share_of(options->max_pending);
    if (options->public_key_file &&
        !read_text_file(options->public_key_file, &options->memory, &options->public_key, problem))
        return false;
    if (!read_performance(options, problem) || !read_token(options, problem)) return false;
    if (options->allow_anyone && (options->token || options->tls_client_ca))
        return fail_invalid(problem, "--allow-anyone contradicts --tls-client-ca, --token-file and "
                                     "$" TOKEN_VARIABLE "; leave out one or the other");
    return true;
}

static bool set_number(const struct flag *flag, const char *text, int *out_number,
                       struct problem *problem)
{
    char *end;
    const long long number = strtoll(text, &end, 10);
    if (end == text || *end || number < flag->least || number > flag->most)
        return fail_invalid(problem, "--%s wants a whole number from %d to %d, got '%s'",
                            flag->name, flag->least, flag->most, text);
    *out_number = (int)number;
    return true;
}

static bool set(struct options *options, const struct flag *flag, const char *text,
                struct problem *problem)
{
    void *field = (char *)options + flag->offset;
    struct text_list *list = field;
    switch (flag->kind) {
    case SWITCH: *(bool *)field = true; break;
    case TEXT: *(const char **)field = text; break;
    case LIST: list->items[list->count++] = text; break;
    case NUMBER: return set_number(flag, text, field, problem);
    }
    return true;
}

/* Each list gets room for the whole command line. */
static void set_initial(struct options *options, const struct flag *flag, size_t argument_count)
{
    void *field = (char *)options + flag->offset;
    if (flag->kind == NUMBER) *(int *)field = flag->initial;
    if (flag->kind == LIST)
        ((struct text_list *)field)->items =
            elk_arena_allocate(&options->memory, argument_count + 1, sizeof(const char *));
}

bool options_parse(int argc, char **argv, struct options *options, struct problem *problem)
{
    enum { FIRST_FLAG = 256 }; /* above what getopt_long() returns for itself */
    struct option known[ELK_COUNT_OF(flags) + 1] = {{0}};
    *options = (struct options){0};
    for (size_t i = 0; i < ELK_COUNT_OF(flags); i++) {
        const int argument = flags[i].value ? required_argument : no_argument;
        known[i] = (struct option){flags[i].name, argument, NULL, FIRST_FLAG + (int)i};
        set_initial(options, &flags[i], (size_t)argc);
    }
    if (options->memory.exceeded) return fail_out_of_memory(problem);

    for (int found; (found = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (found == ':') return fail_invalid(problem, "%s needs a value", argv[optind - 1]);
        if (found == '?')
            return fail_invalid(problem, "unknown option '%s'; see --help", argv[optind - 1]);
        if (found == 'h')
            options->help = true;
        else if (!set(options, &flags[found - FIRST_FLAG], optarg, problem))
            return false;
    }
    if (optind < argc)
        return fail_invalid(problem, "unexpected '%s'; a model is given as --model NAME=PATH",
                            argv[optind]);
    return options->help || complete(options, problem);
}
