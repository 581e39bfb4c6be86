#include "daemon/child.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>

#include "daemon/worker/contract.h"

struct child {
    uv_process_t process;
    child_exited *exited;
    void *owner;
};

static char program[PATH_MAX];

bool child_find_program(struct error *error)
{
    char own[PATH_MAX], wanted[PATH_MAX + 64];
    size_t size = sizeof own;
    if (uv_exepath(own, &size) != 0)
        return error_set(error, KCACHE_ERROR_IO, "The daemon cannot find its own program. Is /proc mounted?");
    snprintf(wanted, sizeof wanted, "%.*s../libexec/kcache/kcache-worker", (int)(path_base(own) - own), own);
    if (realpath(wanted, program) && access(program, X_OK) == 0)
        return true;
    error_errno(error, KCACHE_ERROR_IO, "Cannot run %s", wanted);
    return error_remedy(error, "Keep the folder libexec beside the folder that holds kcached.");
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct child, process));
}

static void on_process_exit(uv_process_t *process, int64_t status, int signal_number)
{
    struct child *child = CONTAINER_OF(process, struct child, process);
    uv_close((uv_handle_t *)process, on_closed);
    if (child->exited)
        child->exited(child->owner, (int)status, signal_number);
}

static int spawn(uv_loop_t *loop, struct child *child, const char *argument, int fd)
{
    static char *no_variables[] = {NULL};
    char *arguments[] = {program, (char *)argument, NULL};
    uv_stdio_container_t streams[WORKER_CHANNEL_FD + 1] = {[WORKER_CHANNEL_FD] = {UV_INHERIT_FD, {.fd = fd}}};
#ifdef __SANITIZE_ADDRESS__
    streams[STDERR_FILENO] = (uv_stdio_container_t){UV_INHERIT_FD, {.fd = STDERR_FILENO}};
#endif
    const uv_process_options_t options = {
        .exit_cb = on_process_exit,
        .file = program,
        .args = arguments,
        .env = argument ? NULL : no_variables,
        .stdio = streams,
        .stdio_count = ARRAY_SIZE(streams),
    };
    return uv_spawn(loop, &child->process, &options);
}

struct child *child_start(uv_loop_t *loop, const char *argument, child_exited *exited, void *owner, int *fd,
                          struct error *error)
{
    int ends[2];
    struct child *child = malloc(sizeof *child);
    if (!child || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_errno(error, KCACHE_ERROR_IO, "The daemon cannot start a worker");
        free(child);
        return NULL;
    }
    *child = (struct child){.exited = exited, .owner = owner};
    int result = spawn(loop, child, argument, ends[1]);
    close(ends[1]);
    if (result != 0) {
        error_set(error, KCACHE_ERROR_IO, "The daemon cannot start a worker: %s.", uv_strerror(result));
        close(ends[0]);
        uv_close((uv_handle_t *)&child->process, on_closed);
        return NULL;
    }
    *fd = ends[0];
    return child;
}

void child_kill(struct child *child)
{
    uv_process_kill(&child->process, SIGKILL);
}

void child_discard(struct child *child)
{
    if (!child)
        return;
    child->exited = NULL;
    child_kill(child);
}

uint64_t child_memory(const struct child *child)
{
    char path[64], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/statm", child->process.pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *next = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    if (!next)
        return 0;
    uint64_t resident = strtoull(next, &next, 10), shared = strtoull(next, NULL, 10);
    return (resident - MIN(resident, shared)) * (uint64_t)getpagesize();
}
