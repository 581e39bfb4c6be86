/*
 * nvcc runs as ever, and starts its stages as programs. The drop-in is loaded into each, and takes it over before its
 * main() begins. Any other program pays for a few comparisons of its name.
 */
#include "client/dropin/nvcc/preprocessed.h"
#include "client/dropin/nvcc/preprocessor.h"
#include "client/dropin/nvcc/take_over.h"
#include "client/lib/disabled.h"
#include "common/compiler/nvcc/command.h"

#include <errno.h>

/* nvcc sets these for the programs that it starts. */
static bool is_started_by_nvcc(void)
{
    return getenv("_NVVM_BRANCH_") && getenv("_HERE_");
}

/* glibc passes a constructor the arguments of main(). */
__attribute__((constructor)) static void hook_nvcc(int count, char **arguments)
{
    const char *name = count > 0 ? path_base(arguments[0]) : "";
    const bool is_preprocessor = streq(name, "cc1plus");
    if ((!is_preprocessor && stage_tool_named(name) == TOOL_COUNT) || !is_started_by_nvcc() ||
        group_is_disabled(GROUP_NVCC))
        return;
    const int saved_errno = errno;
    const struct strings words = {.items = (const char **)arguments, .count = (size_t)count, .capacity = (size_t)count};
    if (is_preprocessor) {
        preprocessed_save(&words);
        preprocessed_use(&words);
        preprocessor_fix_file_macro(&words);
    } else {
        stage_take_over(&words);
    }
    errno = saved_errno;
}
