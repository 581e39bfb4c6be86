#include "daemon/settings.h"

#include <stdio.h>
#include <uv.h>

#include "common/quantity.h"
#include "common/wire.h"

enum type {
    TYPE_SWITCH,
    TYPE_PATH,
    TYPE_PATHS,
    TYPE_SIZE,
    TYPE_COUNT,
    TYPE_DURATION,
};

static const char *const value_names[] = {
    [TYPE_SWITCH] = "",   [TYPE_PATH] = "PATH", [TYPE_PATHS] = "PATH",
    [TYPE_SIZE] = "SIZE", [TYPE_COUNT] = "N",   [TYPE_DURATION] = "SECONDS",
};

#define AT(field) offsetof(struct settings, field)

static const struct setting {
    const char *name;
    enum type type;
    size_t offset;
    const char *preset; /* NULL if it depends on the host; see fill_defaults(). */
    const char *least;
    const char *help;
} table[] = {
    {"socket", TYPE_PATH, AT(socket), NULL, NULL, "where jobs connect (root: " SYSTEM_SOCKET ")"},
    {"admin-socket", TYPE_PATH, AT(admin_socket), NULL, NULL, "where administrators connect (in the cache folder)"},
    {"cache-dir", TYPE_PATH, AT(cache_dir), NULL, NULL, "the store (root: /var/cache/kcache; else in /var/tmp)"},
    {"toolkit", TYPE_PATHS, AT(toolkits), NULL, NULL, "a toolkit's root or its libnvrtc file; may be repeated"},
    {"no-discover", TYPE_SWITCH, AT(no_discover), NULL, NULL, "use only the toolkits that are named"},
    {"max-size", TYPE_SIZE, AT(max_size), "10G", "1", "disk space for the store"},
    {"memory-cache", TYPE_SIZE, AT(memory_cache), "64M", NULL, "memory for hot entries"},
    {"error-lifetime", TYPE_DURATION, AT(error_lifetime_ms), "1d", "1s", "how long a compile error is kept"},
    {"jobs", TYPE_COUNT, AT(jobs), NULL, "1", "compiles at once (one for each core)"},
    {"timeout", TYPE_DURATION, AT(timeout_ms), "120", "100ms", "time for one compile"},
    {"memory-limit", TYPE_SIZE, AT(memory_limit), "4G", "256M", "address space for one compile"},
    {"memory-budget", TYPE_SIZE, AT(memory_budget), NULL, "64M", "memory for all compiles (a quarter of the host's)"},
    {"user-connections", TYPE_COUNT, AT(user_connections), "4096", "1", "connections of one user"},
    {"user-requests", TYPE_COUNT, AT(user_requests), "8192", "1", "open requests of one user"},
    {"user-buffer", TYPE_SIZE, AT(user_buffer), "1G", "1M", "memory for one user's requests and replies"},
    {"user-size", TYPE_SIZE, AT(user_size), NULL, "1", "stored bytes of one user (all of max-size)"},
    {"user-toolkits", TYPE_COUNT, AT(user_toolkits), "4", NULL, "toolkits that one user may bring"},
    {"help", TYPE_SWITCH, AT(help), NULL, NULL, "print this text"},
    {"version", TYPE_SWITCH, AT(version), NULL, NULL, "print the release"},
};

static bool parse_number(enum type type, const char *text, uint64_t *number, struct error *error)
{
    if (type == TYPE_SIZE)
        return size_parse(text, number, error);
    return type == TYPE_COUNT ? count_parse(text, number, error) : duration_parse(text, number, error);
}

static bool set_number(const struct setting *setting, const char *text, uint64_t *number, struct error *error)
{
    uint64_t least = 0;
    struct error cause;
    if (!parse_number(setting->type, text, number, &cause) ||
        (setting->least && !parse_number(setting->type, setting->least, &least, &cause)))
        return error_set(error, KCACHE_ERROR_INVALID, "Bad value for %s: %s", setting->name, cause.message);
    return *number >= least ||
           error_set(error, KCACHE_ERROR_INVALID, "%s must be at least %s.", setting->name, setting->least);
}

static bool set(struct settings *settings, const struct setting *setting, const char *text, struct error *error)
{
    void *field = (char *)settings + setting->offset;
    if (setting->type == TYPE_SWITCH)
        *(bool *)field = true;
    else if (is_empty(text))
        return error_set(error, KCACHE_ERROR_INVALID, "%s needs a value.", setting->name);
    else if (setting->type == TYPE_PATH)
        *(const char **)field = arena_strdup(&settings->arena, text);
    else if (setting->type == TYPE_PATHS)
        strings_add(field, &settings->arena, arena_strdup(&settings->arena, text));
    else
        return set_number(setting, text, field, error);
    return true;
}

static const struct setting *find(const char *name, size_t length)
{
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        if (strlen(table[i].name) == length && memcmp(table[i].name, name, length) == 0)
            return &table[i];
    return NULL;
}

static bool read_flags(struct settings *settings, int count, char **words, struct error *error)
{
    for (int i = 0; i < count; i++) {
        const char *name = streq(words[i], "-h") ? "help" : skip_prefix(words[i], "--");
        size_t length = name ? strcspn(name, "=") : 0;
        const struct setting *setting = name ? find(name, length) : NULL;
        if (!setting || (setting->type == TYPE_SWITCH && name[length])) {
            error_set(error, KCACHE_ERROR_INVALID, "Unknown option \"%.200s\".", words[i]);
            return error_remedy(error, "`kcached --help` lists the options.");
        }
        const char *value = name[length] ? name + length + 1 : NULL;
        if (!value && setting->type != TYPE_SWITCH && i + 1 < count)
            value = words[++i];
        if (!set(settings, setting, value, error))
            return false;
    }
    return true;
}

static uint64_t usable_memory(void)
{
    uint64_t total = uv_get_total_memory(), constrained = uv_get_constrained_memory();
    return constrained && constrained < total ? constrained : total;
}

static void fill_defaults(struct settings *settings)
{
    struct arena *arena = &settings->arena;
    bool system = geteuid() == 0;
    if (!settings->socket) {
        AUTO_BUF folder = {0};
        own_runtime_folder(&folder);
        arena->failed |= folder.failed;
        settings->socket = system ? SYSTEM_SOCKET : arena_printf(arena, "%s/" SOCKET_NAME, buf_text(&folder));
    }
    if (!settings->cache_dir)
        settings->cache_dir = system ? "/var/cache/kcache" : arena_printf(arena, "/var/tmp/kcache-%u", geteuid());
    if (!settings->jobs)
        settings->jobs = usable_cores();
    if (!settings->memory_budget)
        settings->memory_budget = MAX(usable_memory() / 4, MIN(settings->memory_limit, usable_memory() / 2));
    if (!settings->user_size)
        settings->user_size = settings->max_size;
}

bool settings_parse(struct settings *settings, int count, char **words, struct error *error)
{
    *settings = (struct settings){0};
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        if (table[i].preset && !set(settings, &table[i], table[i].preset, error))
            return false;
    if (!read_flags(settings, count, words, error))
        return false;
    fill_defaults(settings);
    return !settings->arena.failed || error_no_memory(error);
}

void settings_free(struct settings *settings)
{
    arena_free(&settings->arena);
}

void settings_print_help(void)
{
    puts("Usage: kcached [OPTION...]\n\nCompiles CUDA kernels for every job on this host, and keeps the results.\n"
         "It stays in the foreground and logs to standard error.\n\nOptions:");
    for (const struct setting *setting = table; setting < table + ARRAY_SIZE(table); setting++) {
        printf("  --%s %-*s %s", setting->name, 22 - (int)strlen(setting->name), value_names[setting->type],
               setting->help);
        if (setting->preset)
            printf(" (%s)", setting->preset);
        putchar('\n');
    }
}
