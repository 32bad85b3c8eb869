/* What a model takes, returns and does. */
#ifndef ELKHORN_DESCRIPTION_H
#define ELKHORN_DESCRIPTION_H

#include "elkhorn/types.h"

/* How a tensor's bytes are ordered on the device. Callers always see ELK_LAYOUT_DENSE, except
 * through a raw binding. */
typedef enum elk_layout {
    ELK_LAYOUT_DENSE = 0, /* row-major, perhaps with padding at the end */
    ELK_LAYOUT_TILED = 1,
    ELK_LAYOUT_SLICED = 2,
} elk_layout;

typedef struct elk_tensor_info {
    const char *name;
    int32_t tensor_index; /* in the file's list of tensors */
    elk_dtype dtype;
    int32_t rank;
    int32_t shape[ELK_MAX_RANK];
    float scale; /* real = scale * (value - zero_point); 0 if not quantized */
    int32_t zero_point;
    size_t element_count;
    size_t bytes;

    /* Equal to the above unless an accelerator reads or writes this tensor directly. */
    int32_t device_rank;
    int32_t device_shape[ELK_MAX_RANK];
    size_t padded_bytes;
    elk_layout device_layout;

    /* For an output of TFLite_Detection_PostProcess: "boxes", "classes", "scores" or "count".
     * Otherwise "". */
    const char *role;

    /* `shape`, with -1 for each open dimension. An input may have any size there. An output's is
     * the file's own claim: only a request's result has the real shape. */
    int32_t shape_signature[ELK_MAX_RANK];

    /* The tensor's name in the file. It differs from `name` in an entry point. */
    const char *tensor_name;

    /* The builtin operator that computes an output's values, such as "SOFTMAX", before any that
     * only add a bias to them, or reshape, resize or convert them. "CUSTOM" for a custom one or an
     * Edge TPU's program, and
     * "" for none. */
    const char *last_operator;

    /* For an output of class ids, by ARG_MAX or TFLite_Detection_PostProcess: how many classes
     * there are. Otherwise 0. */
    int32_t class_count;
} elk_tensor_info;

typedef enum elk_plan_kind {
    ELK_PLAN_HOST_STEP = 0,
    ELK_PLAN_ACCELERATOR_STEP = 1,
    /* These follow the accelerator step that they belong to. */
    ELK_PLAN_INSTRUCTION_CHUNK = 2,
    ELK_PLAN_TRANSFER = 3,
} elk_plan_kind;

typedef struct elk_plan_entry {
    elk_plan_kind kind;
    const char *name;   /* the operator, or what a transfer carries, such as "parameters" */
    const char *detail; /* for people; never NULL */
    uint64_t bytes;     /* a step's output, a chunk's or a transfer's length */
    uint64_t multiply_adds;
} elk_plan_entry;

enum { ELK_MAX_ATTACHMENT_BYTES = 16 << 20, ELK_MAX_METADATA_BYTES = 1 << 20 };

typedef struct elk_summary {
    size_t input_count;
    size_t output_count;
    size_t plan_length;
    const char *identifier;       /* a compiled package's model identifier, or "" */
    const char *compiler_version; /* "" for a plain model */
    const char *unsupported;      /* see `refusal` */
    int32_t native_batch;         /* items in one hardware request */
    bool compiled;                /* has a step for an Edge TPU */
    bool stateful;
    uint64_t cached_parameter_bytes;   /* uploaded once */
    uint64_t streamed_parameter_bytes; /* uploaded with every run */

    /* The zip archive at the end of the file, which holds embedded labels. Size 0 if there is
     * none, or if it exceeds ELK_MAX_ATTACHMENT_BYTES. */
    const uint8_t *attachment;
    size_t attachment_size;

    size_t entry_point_count; /* 0 in an entry point's own summary */
    const char *entry_point;  /* this entry point's name, or "" in a model's own summary */
    int32_t subgraph;         /* the one that `tensor_index` refers to */

    /* The outputs may have other shapes than the described ones even when the inputs do not,
     * because control flow or the inputs' values decide them. */
    bool has_dynamic_outputs;

    /* The inputs' `shape` is only a placeholder that the model cannot run on, so each request
     * must give real ones. The outputs' `shape` is then the file's. */
    bool needs_shapes;

    /* Why this graph cannot run, as its load or request would say; "" if it can. If the status
     * would be ELK_UNSUPPORTED, `unsupported` has the operators at fault, separated by ", ", or
     * "model" if none is. Otherwise that is "". */
    const char *refusal;

    /* The file's TFLITE_METADATA, a FlatBuffer that has not been checked. Size 0 if there is none,
     * or if it exceeds ELK_MAX_METADATA_BYTES. */
    const uint8_t *metadata;
    size_t metadata_size;
} elk_summary;

typedef struct elk_description elk_description;

/* What these return lives as long as `description`. An index out of range gives NULL. */
ELK_API const elk_summary *elk_description_summary(const elk_description *description);
ELK_API const elk_tensor_info *elk_description_input(const elk_description *description,
                                                     size_t index);
ELK_API const elk_tensor_info *elk_description_output(const elk_description *description,
                                                      size_t index);
ELK_API const elk_plan_entry *elk_description_plan_entry(const elk_description *description,
                                                         size_t index);

/* An entry point is one of the file's TFLite signatures. Its tensors have the signature's names and
 * order. All of a package's entry points share its variables. Finding a missing one gives NULL. */
ELK_API const elk_description *elk_description_entry_point(const elk_description *description,
                                                           size_t index);
ELK_API const elk_description *elk_description_find_entry_point(const elk_description *description,
                                                                const char *name);

/* Whether every input and output leads with a dimension of 1, so that items can be stacked. */
ELK_API bool elk_description_is_batchable(const elk_description *description);

/* Whether shapes that fit the signature go to the model as they are, even where they could be a
 * batch. That is so if it `has_dynamic_outputs`, or if every input is an open vector, such as audio
 * samples, whose elements are no separate items. */
ELK_API bool elk_description_prefers_open_shapes(const elk_description *description);

/* Describes a plain or compiled model with no device, even one with unsupported operators. */
ELK_API elk_status elk_inspect(const void *model, size_t size, elk_description **out_description);

/* Only for what elk_inspect() or elk_package_describe_call() returned. */
ELK_API void elk_description_free(elk_description *description);

/* Whether `model` is a well-formed file with a step for an Edge TPU. Much cheaper than
 * elk_inspect(). */
ELK_API bool elk_model_is_compiled(const void *model, size_t size);

#endif
