/* The memory of one message: many small allocations with a common bound, freed together. */
#ifndef ELK_WIRE_ARENA_H
#define ELK_WIRE_ARENA_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* Starts as {0}. */
typedef struct elk_arena {
    size_t limit;  /* on `size`; 0 for none */
    size_t size;   /* bytes taken from the system */
    bool exceeded; /* an allocation has failed, so a builder can check once at its end */
    bool starved;  /* the system refused one, rather than the limit */
    struct elk_arena_block *blocks;
    uint8_t *next;
    size_t room;
} elk_arena;

/* Not zeroed, aligned for any type, and not NULL for 0 bytes. NULL beyond the limit. */
void *elk_arena_allocate(elk_arena *arena, size_t count, size_t size);

/* A message with default values, or NULL. */
void *elk_arena_message(elk_arena *arena, const ProtobufCMessageDescriptor *type);

/* For a repeated field: `count` pointers to such messages, or NULL. */
void *elk_arena_messages(elk_arena *arena, const ProtobufCMessageDescriptor *type, size_t count);

char *elk_arena_format(elk_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Leaves it as {0}. */
void elk_arena_free(elk_arena *arena);

#endif
