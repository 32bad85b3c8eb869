/* Padding, re-layout and sign conversion, from the runs that were computed at load. */
#include "backends/edgetpu/convert.h"

/* The element size if signs are flipped, else 0. */
static size_t flip_width(const elk_dwn1_layer *layer)
{
    return layer->flips_sign ? elk_dtype_size(layer->dtype) : 0;
}

static void copy_piece(uint8_t *restrict to, const uint8_t *restrict from, size_t bytes,
                       size_t flip)
{
    if (flip == 1) {
        for (size_t i = 0; i < bytes; i++) to[i] = from[i] ^ 0x80;
    } else if (flip == 2) {
        for (size_t i = 0; i < bytes; i += 2) {
            to[i] = from[i];
            to[i + 1] = from[i + 1] ^ 0x80;
        }
    } else {
        memcpy(to, from, bytes);
    }
}

static void copy_run(uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride,
                     const elk_layout_run *run, size_t flip)
{
    const size_t count = run->count, bytes = run->bytes;
    if (bytes == 1) {
        const uint8_t sign = flip ? 0x80 : 0;
        for (size_t i = 0; i < count; i++) to[i * to_stride] = from[i * from_stride] ^ sign;
        return;
    }
    for (size_t i = 0; i < count; i++)
        copy_piece(to + i * to_stride, from + i * from_stride, bytes, flip);
}

static uint8_t narrow(const elk_tpu_port *port, const uint8_t *raw)
{
    float value;
    if (port->layer->dtype == ELK_FLOAT32) {
        memcpy(&value, raw, sizeof value);
        value = value / port->tensor->scale + (float)port->tensor->zero_point;
    } else {
        int16_t integer;
        memcpy(&integer, raw, sizeof integer);
        value = integer;
    }
    return value >= UINT8_MAX ? UINT8_MAX : value > 0 ? (uint8_t)value : 0;
}

static void widen(const elk_tpu_port *port, uint8_t value, uint8_t *raw)
{
    if (port->layer->dtype == ELK_FLOAT32) {
        /* The middle of the range that narrow() truncates to `value`. */
        const float real = ((float)(value - port->tensor->zero_point) + 0.5f) * port->tensor->scale;
        memcpy(raw, &real, sizeof real);
    } else {
        const int16_t integer = value;
        memcpy(raw, &integer, sizeof integer);
    }
}

/* Calls narrow(), or widen() if `to_raw`, on each element of an old classifier's output. */
static void convert_elements(const elk_tpu_port *port, const uint8_t *from, uint8_t *to,
                             bool to_raw)
{
    const elk_dwn1_layer *layer = port->layer;
    const size_t element = elk_dtype_size(layer->dtype);
    for (const elk_layout_run *run = layer->runs; run < layer->runs + layer->run_count; run++)
        for (size_t piece = 0; piece < run->count; piece++)
            for (size_t at = 0; at < run->bytes; at += element) {
                const size_t raw = run->raw + piece * run->raw_stride + at;
                const size_t dense = (run->dense + piece * run->dense_stride + at) / element;
                if (to_raw)
                    widen(port, from[dense], to + raw);
                else
                    to[dense] = narrow(port, from + raw);
            }
}

void elk_tpu_encode(const elk_tpu_port *port, const uint8_t *dense, uint8_t *raw)
{
    const elk_dwn1_layer *layer = port->layer;
    if (port->tensor->dtype != layer->dtype) {
        convert_elements(port, dense, raw, true);
        return;
    }
    for (const elk_layout_run *run = layer->runs; run < layer->runs + layer->run_count; run++)
        copy_run(raw + run->raw, run->raw_stride, dense + run->dense, run->dense_stride, run,
                 flip_width(layer));
}

void elk_tpu_decode(const elk_tpu_port *port, const uint8_t *raw, uint8_t *dense)
{
    const elk_dwn1_layer *layer = port->layer;
    if (port->tensor->dtype != layer->dtype) {
        convert_elements(port, raw, dense, false);
        return;
    }
    for (const elk_layout_run *run = layer->runs; run < layer->runs + layer->run_count; run++)
        copy_run(dense + run->dense, run->dense_stride, raw + run->raw, run->raw_stride, run,
                 flip_width(layer));
}
