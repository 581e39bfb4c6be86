/* Between protocol messages and the structs that the rest of the code uses. Nothing in a message is believed unchecked.
 */
#pragma once

#include "common/planner.h"
#include "proto/kcache.pb-c.h"

#define PROTOCOL_VERSION 1

/* While a connection has requests open the daemon speaks at least this often. */
#define HEARTBEAT_MS 1000

#define SYSTEM_SOCKET "/run/kcache/kcache.sock"

/* protobuf-c has no const fields, but it only reads a message that it packs. */
static inline char *wire_text(const char *text)
{
    return (char *)(text ? text : "");
}

static inline char **wire_texts(const struct strings *strings)
{
    return (char **)strings->items;
}

static inline struct strings strings_of_wire(char **items, size_t count)
{
    return (struct strings){.items = (const char **)items, .count = count, .capacity = count};
}

/* `message` may be NULL, which wishes for nothing in particular. A GPU or driver that it leaves open is 0. */
bool wish_from_wire(const Kcache__Wish *message, struct wish *wish, struct error *error);

Kcache__Plan plan_to_wire(const struct code *code, const struct target *target);

/* Checks the limits, and that the sizes in the message add up to the payload. */
bool compile_check(const Kcache__Compile *message, size_t payload_size, struct error *error);

/* Points program->source and program->header_texts into a payload whose sizes have been checked. */
bool program_split_payload(struct program *program, struct arena *arena, const char *payload, uint64_t source_size,
                           const uint64_t *header_sizes, size_t header_count, struct error *error);

/* The folder of this user's own daemon: $XDG_RUNTIME_DIR/kcache, else /tmp/kcache-UID. */
void own_runtime_folder(struct buf *path);
