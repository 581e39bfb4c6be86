#include "client/dropin/nvcc/child.h"

#include "common/protocol/limits.h"
#include "common/util/file.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t deferred_signal, running_child;

static void on_signal(int number)
{
    deferred_signal = number;
    if (running_child > 0)
        kill(running_child, SIGKILL);
}

/* One that the job ignores stays ignored. */
static void replace_handlers(sighandler_t old, sighandler_t new)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler == old)
            signal(numbers[i], new);
    }
}

void child_defer_signals(void)
{
    replace_handlers(SIG_DFL, on_signal);
}

void child_resume_signals(void)
{
    replace_handlers(on_signal, SIG_DFL);
    if (deferred_signal)
        raise(deferred_signal);
}

pid_t child_fork(void)
{
    /* If the job ignores the signal, there would be no status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    running_child = child;
    if (deferred_signal)
        on_signal(deferred_signal);
    return child;
}

int child_wait(pid_t child)
{
    int status;
    const bool ended = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    running_child = 0;
    return ended ? status : -1;
}

static bool read_stream(int fd, struct buf *content)
{
    return lseek(fd, 0, SEEK_SET) == 0 && file_read(fd, LIMIT_OUTPUT_BYTES, content);
}

/* The streams are kept in memory, since no tool notices that a full disk has lost its messages. */
int child_run(const struct child_program *program, struct buf *printed, struct buf *log)
{
    AUTO_CLOSE int printed_fd = memfd_create("stdout", MFD_CLOEXEC);
    AUTO_CLOSE int log_fd = memfd_create("stderr", MFD_CLOEXEC);
    const pid_t child = printed_fd > STDERR_FILENO && log_fd > STDERR_FILENO ? child_fork() : -1;
    if (child == 0) {
        if ((!program->directory || chdir(program->directory) == 0) && dup2(printed_fd, STDOUT_FILENO) >= 0 &&
            dup2(log_fd, STDERR_FILENO) >= 0)
            execve(program->path, (char **)program->words, (char **)program->environment);
        _exit(EXIT_FAILURE);
    }
    if (child > 0 && program->meanwhile)
        program->meanwhile();
    const int status = child_wait(child);
    return status >= 0 && read_stream(printed_fd, printed) && read_stream(log_fd, log) ? status : -1;
}

bool child_try(const char *const *words, void (*meanwhile)(void), bool *is_silent)
{
    const struct child_program program = {
        .path = words[0], .words = words, .environment = (const char **)environ, .meanwhile = meanwhile};
    AUTO_BUF printed = {0};
    AUTO_BUF log = {0};
    if (child_run(&program, &printed, &log) != 0)
        return false;
    file_write(STDOUT_FILENO, printed.data, printed.size);
    file_write(STDERR_FILENO, log.data, log.size);
    if (is_silent)
        *is_silent = !printed.size && !log.size;
    return true;
}
