/* The Edge TPU compiler's package (schema/dwn1.fbs) as a validated description.
 *
 * Every index, offset and size in it has been checked against what it refers to. */
#ifndef ELK_FORMAT_DWN1_PACKAGE_H
#define ELK_FORMAT_DWN1_PACKAGE_H

#include "base/memory.h"
#include "elkhorn/description.h"
#include "format/flat/reader.h"
#include "format/tensor.h"

enum {
    ELK_MAX_NATIVE_BATCH = 256,
    ELK_MAX_LAYERS = 1024, /* inputs, or outputs, of one executable */
    ELK_MAX_SLICES = 4096, /* of one layer */

    ELK_MAX_RUN_BYTES = 1 << 28,    /* the inputs, outputs and scratch of one run */
    ELK_MAX_HINTED_BYTES = 1 << 30, /* what its hints move over the link */

    /* Bounds the time and memory that a package may cost, whatever objects it shares. A unit is a
     * byte allocated or compared, and a pixel takes a few. */
    ELK_MAX_PACKAGE_WORK = 1 << 26,
};

/* `count` pieces of `bytes`, evenly spaced in the chip's buffer and in the dense tensor. */
typedef struct elk_layout_run {
    uint32_t raw, dense, bytes, count, raw_stride, dense_stride;
} elk_layout_run;

typedef struct elk_dwn1_layer {
    const char *name; /* for people; valid UTF-8 */
    elk_bytes key;    /* the name as stored, which hints and fields use */
    elk_dtype dtype;
    bool flips_sign; /* on the chip, the top bit of each element is inverted */
    float scale;
    int32_t zero_point; /* of the dense tensor */
    int32_t y, x, z, executions;
    elk_shape shape;               /* as declared, else (y, x, z) */
    size_t dense_bytes, raw_bytes; /* of one item, over all its executions */
    elk_layout layout;
    const elk_layout_run *runs; /* cover each dense byte once */
    size_t run_count;
} elk_dwn1_layer;

typedef enum elk_dma_buffer_kind {
    ELK_DMA_OUTPUT = 0,
    ELK_DMA_INPUT = 1,
    ELK_DMA_PARAMETERS = 2,
    ELK_DMA_SCRATCH = 3,
    ELK_DMA_INSTRUCTIONS = 4,
} elk_dma_buffer_kind;

/* Host memory that the chip reads or writes. */
typedef struct elk_dma_buffer {
    elk_dma_buffer_kind kind;
    uint32_t index; /* of the layer or the chunk; else 0 */
    uint32_t slot;  /* a layer's item of the batch; else 0 */
} elk_dma_buffer;

/* 32 bits of a chunk that take half of a buffer's address. The buffer is never empty. */
typedef struct elk_address_field {
    elk_dma_buffer buffer;
    uint32_t bit;
    bool high;
} elk_address_field;

typedef struct elk_chunk {
    elk_bytes code; /* not empty */
    const elk_address_field *fields;
    size_t field_count;
} elk_chunk;

typedef enum elk_dma_action {
    ELK_DMA_SEND,    /* to the chip */
    ELK_DMA_RECEIVE, /* from it, into an output or scratch */
    ELK_DMA_FENCE,
    ELK_DMA_INTERRUPT,
} elk_dma_action;

typedef struct elk_dma {
    elk_dma_action action;
    elk_dma_buffer buffer; /* these three for sending and receiving, where `bytes` is not 0 */
    uint32_t offset, bytes;
} elk_dma;

typedef struct elk_executable {
    uint32_t batch;
    size_t scratch_bytes;
    elk_bytes parameters;
    const elk_chunk *chunks;
    const elk_dwn1_layer *inputs, *outputs;
    const elk_dma *hints;
    size_t chunk_count, input_count, output_count, hint_count;
    bool hints_complete; /* if not, the chip asks for the rest as it runs */
    uint64_t cache_token;
    uint64_t cycles; /* 0 if unknown */
} elk_executable;

typedef struct elk_dwn1 {
    elk_bytes bytes;
    const elk_executable *main;
    const elk_executable *caching; /* or NULL; has no layers, and a token other than 0 */
    const char *identifier, *compiler_version; /* valid UTF-8 */
} elk_dwn1;

/* Whether `file` claims to be a bare package. */
bool elk_dwn1_is_package(elk_bytes file);

/* Finds the package in the custom options of an ELK_EDGETPU_OPERATOR. */
elk_status elk_dwn1_unwrap(elk_bytes custom_options, elk_bytes *out_package);

/* The result points into `bytes`, and into `memory`, which the caller frees even on failure. */
elk_status elk_dwn1_parse(elk_bytes bytes, elk_region *memory, elk_dwn1 *out_package);

static inline bool elk_dwn1_equal(const elk_dwn1 *a, const elk_dwn1 *b)
{
    return a->bytes.size == b->bytes.size && !memcmp(a->bytes.data, b->bytes.data, a->bytes.size);
}

/* `buffer` is one that a hint or a field of `executable` could name. */
size_t elk_dma_buffer_bytes(const elk_executable *executable, elk_dma_buffer buffer);

/* What `dma` carries or is: "instructions", "input", "output", "parameters", "scratch", "fence"
 * or "interrupt". */
const char *elk_dma_name(const elk_dma *dma);

#endif
