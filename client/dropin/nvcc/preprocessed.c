#include "client/dropin/nvcc/preprocessed.h"

#include "client/dropin/nvcc/child.h"
#include "common/util/digest.h"

#include <stdio.h>

#define SAVE_VARIABLE "KCACHE_SAVE_PREPROCESSED"
#define USE_VARIABLE "KCACHE_USE_PREPROCESSED"

struct paths {
    const char *output;
    const char *saved;
};

/* The values of these options come from the output's name, which differs for each run of nvcc. */
static bool names_output(const char *option)
{
    return streq(option, "-o") || streq(option, "-dumpdir") || streq(option, "-dumpbase");
}

/* False unless the variable is set and the command preprocesses into a file. */
static bool find_paths(const struct strings *words, const char *variable, struct arena *arena, struct paths *paths)
{
    const char *directory = secure_getenv(variable);
    if (is_empty(directory) || words->count < 2 || !streq(words->items[1], "-E"))
        return false;
    struct hasher hasher;
    hasher_init(&hasher);
    paths->output = NULL;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (!names_output(word))
            hasher_add_text(&hasher, word);
        else if (++i < words->count && streq(word, "-o"))
            paths->output = words->items[i];
    }
    const struct digest digest = hasher_finish(&hasher);
    paths->saved = arena_printf(arena, "%s/%s.ii", directory, digest_hex(&digest).text);
    return paths->output && !arena->failed;
}

/* A run that prints something is not saved, so that the compile prints it too. */
void preprocessed_save(const struct strings *words)
{
    AUTO_ARENA arena = {0};
    struct paths paths;
    if (!find_paths(words, SAVE_VARIABLE, &arena, &paths))
        return;
    unsetenv(SAVE_VARIABLE);
    bool is_silent;
    if (!child_try(words->items, NULL, &is_silent))
        return;
    if (is_silent)
        (void)!link(paths.output, paths.saved);
    _exit(EXIT_SUCCESS);
}

void preprocessed_use(const struct strings *words)
{
    AUTO_ARENA arena = {0};
    struct paths paths;
    if (find_paths(words, USE_VARIABLE, &arena, &paths) && rename(paths.saved, paths.output) == 0)
        _exit(EXIT_SUCCESS);
}
