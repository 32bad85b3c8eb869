/* A bump allocator over a list of blocks. */
#include "wire/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Small enough for glibc's per-thread cache. */
enum { BLOCK_BYTES = 1008, ALIGNMENT = _Alignof(max_align_t) };

typedef struct elk_arena_block {
    struct elk_arena_block *older;
    _Alignas(ALIGNMENT) uint8_t data[];
} block;

static void *refuse(elk_arena *arena)
{
    arena->exceeded = true;
    return NULL;
}

static uint8_t *add_block(elk_arena *arena, size_t bytes)
{
    const size_t total = sizeof(block) + bytes;
    if (arena->limit && (total > arena->limit || arena->size > arena->limit - total))
        return refuse(arena);
    block *added = malloc(total);
    if (!added) {
        arena->starved = true;
        return refuse(arena);
    }
    added->older = arena->blocks;
    arena->blocks = added;
    arena->size += total;
    return added->data;
}

void *elk_arena_allocate(elk_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) return refuse(arena);
    bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (bytes > arena->room) {
        if (bytes > BLOCK_BYTES / 2) return add_block(arena, bytes);
        uint8_t *fresh = add_block(arena, BLOCK_BYTES);
        if (!fresh) return NULL;
        arena->next = fresh;
        arena->room = BLOCK_BYTES;
    }
    uint8_t *taken = arena->next;
    arena->next += bytes;
    arena->room -= bytes;
    return taken;
}

void *elk_arena_message(elk_arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = elk_arena_allocate(arena, 1, type->sizeof_message);
    if (message) protobuf_c_message_init(type, message);
    return message;
}

void *elk_arena_messages(elk_arena *arena, const ProtobufCMessageDescriptor *type, size_t count)
{
    void **messages = elk_arena_allocate(arena, count, sizeof *messages);
    if (!messages) return NULL;
    for (size_t i = 0; i < count; i++) {
        messages[i] = elk_arena_message(arena, type);
        if (!messages[i]) return NULL;
    }
    return messages;
}

char *elk_arena_format(elk_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? refuse(arena) : elk_arena_allocate(arena, (size_t)length + 1, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void elk_arena_free(elk_arena *arena)
{
    while (arena->blocks) {
        block *older = arena->blocks->older;
        free(arena->blocks);
        arena->blocks = older;
    }
    *arena = (elk_arena){0};
}
