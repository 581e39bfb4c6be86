#include "client/dropin/nvcc/preprocessor.h"

#include "client/dropin/nvcc/child.h"
#include "client/dropin/nvcc/take_over.h"
#include "common/compiler/nvcc/command.h"

#define MAP_OPTION "-fmacro-prefix-map="
#define MAP_OPTION_SINCE_GCC 8

struct preprocessing {
    const char *source;
    struct strings include_dirs;
    bool is_for_stage;
    long nvcc_major;
    bool is_left_alone;
};

static bool ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) && streq(text + strlen(text) - strlen(suffix), suffix);
}

/* GCC's driver puts the value of each of these in a word of its own. */
static bool takes_value(const char *option)
{
    static const char *const options[] = {
        "-I",       "-isystem",  "-iquote",       "-idirafter",  "-D",         "-U",     "-o",  "-include",
        "-imacros", "-iprefix",  "-isysroot",     "-MD",         "-MMD",       "-MF",    "-MT", "-MQ",
        "-dumpdir", "-dumpbase", "-dumpbase-ext", "-imultiarch", "-imultilib", "--param"};
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (streq(option, options[i]))
            return true;
    return false;
}

static void read_option(struct preprocessing *run, const char *option, const char *value, struct arena *arena)
{
    const char *major = skip_prefix(value, "__CUDACC_VER_MAJOR__=");
    if (streq(option, "-I") || streq(option, "-isystem") || streq(option, "-iquote"))
        strings_add(&run->include_dirs, arena, value);
    else if (streq(option, "-o"))
        run->is_for_stage = ends_with(value, ".cpp1.ii") || ends_with(value, ".cpp4.ii");
    else if (streq(option, "-D") && major)
        run->nvcc_major = strtol(major, NULL, 10);
    else if (streq(option, "-D"))
        run->is_left_alone |= skip_prefix(value, "__CUDACC_DEBUG__") != NULL;
}

/* A map that is there already is the user's, or the one that was added before the program was started again. */
static struct preprocessing read_command(const struct strings *words, struct arena *arena)
{
    struct preprocessing run = {0};
    for (size_t i = 1; i < words->count; i++) {
        const char *word = words->items[i];
        if (takes_value(word) && i + 1 < words->count)
            read_option(&run, word, words->items[++i], arena);
        else if (skip_prefix(word, MAP_OPTION) || skip_prefix(word, "-ffile-prefix-map="))
            run.is_left_alone = true;
        else if (*word != '-' && !run.source)
            run.source = word;
    }
    return run;
}

/* cc1plus is installed in a directory that is named after its version. */
static bool knows_map_option(const char *program, struct arena *arena)
{
    return strtol(path_base(path_dir(arena, program)), NULL, 10) >= MAP_OPTION_SINCE_GCC;
}

/* A relative directory is the same for everyone already, and GCC cannot map one that has "=" in it. */
static void add_map(struct strings *maps, struct arena *arena, const char *directory, const char *fixed)
{
    int length = (int)strlen(directory);
    while (length > 0 && directory[length - 1] == '/')
        length--;
    if (*directory == '/' && length > 0 && !strchr(directory, '='))
        strings_add(maps, arena, arena_printf(arena, MAP_OPTION "%.*s/=%s/", length, directory, fixed));
}

/* Of the maps that match a path GCC takes the last, so each goes after those for the directories above it. */
static void sort_maps(struct strings *maps)
{
    const size_t start = strlen(MAP_OPTION);
    for (size_t i = 1; i < maps->count; i++) {
        const char *map = maps->items[i];
        size_t place = i;
        for (; place > 0 && strcspn(maps->items[place - 1] + start, "=") > strcspn(map + start, "="); place--)
            maps->items[place] = maps->items[place - 1];
        maps->items[place] = map;
    }
}

void preprocessor_fix_file_macro(const struct strings *words)
{
    AUTO_ARENA arena = {0};
    const struct preprocessing run = read_command(words, &arena);
    const char *real_paths = getenv(REAL_PATHS_VARIABLE);
    if (!run.is_for_stage || !run.source || run.is_left_alone || run.nvcc_major > 99 ||
        !nvcc_version_is_known(VERSION((int)run.nvcc_major, 0)) || !knows_map_option(words->items[0], &arena) ||
        (!is_empty(real_paths) && !streq(real_paths, "0")))
        return;

    struct strings maps = {0}, command = {0};
    for (size_t i = 0; i < run.include_dirs.count; i++)
        add_map(&maps, &arena, run.include_dirs.items[i], arena_printf(&arena, "/kcache/include/%zu", i));
    add_map(&maps, &arena, path_dir(&arena, run.source), "/kcache/source");
    sort_maps(&maps);
    for (size_t i = 0; i < words->count + maps.count; i++)
        strings_add(&command, &arena, i < words->count ? words->items[i] : maps.items[i - words->count]);
    strings_add(&command, &arena, NULL);
    if (maps.count && !arena.failed && child_try(command.items, stage_upload_ahead, NULL))
        _exit(EXIT_SUCCESS);
}
