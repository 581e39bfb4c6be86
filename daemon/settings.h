/* The daemon's settings. Each is declared once, in the table in settings.c, which also makes the help. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

struct settings {
    const char *socket;
    const char *admin_socket;
    const char *cache_dir;
    struct strings toolkits;
    bool no_discover;

    uint64_t max_size;
    uint64_t memory_cache;
    uint64_t error_lifetime_ms;

    uint64_t jobs;
    uint64_t timeout_ms;
    uint64_t memory_limit;
    uint64_t memory_budget;

    uint64_t user_connections;
    uint64_t user_requests;
    uint64_t user_buffer;
    uint64_t user_size;
    uint64_t user_toolkits;

    bool help;
    bool version;
    struct arena arena;
};

/* Call settings_free() whether or not it succeeds. */
bool settings_parse(struct settings *settings, int count, char **words, struct error *error);
void settings_free(struct settings *settings);
void settings_print_help(void);
