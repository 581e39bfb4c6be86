#include "client/ctl/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/file.h"

static void prepare_child(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    AUTO_CLOSE int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
}

/* Returns how much arrived before the child closed the pipe, or -1 if the deadline came first. */
static ssize_t receive(int fd, char *answer, size_t size, uint64_t deadline)
{
    size_t received = 0;
    while (received < size) {
        uint64_t now = monotonic_ms();
        int ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, now < deadline ? (int)(deadline - now) : 0);
        if (ready == 0)
            return -1;
        ssize_t got = ready < 0 ? -1 : read(fd, answer + received, size - received);
        if (got == 0 || (got < 0 && errno != EINTR))
            break;
        received += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)received;
}

/* A process stuck in a wedged GPU driver does not die even of SIGKILL, so the wait for it is bounded too. */
static int reap(pid_t pid)
{
    int status = 0;
    kill(pid, SIGKILL);
    for (int tries = 0; tries < 1000 && waitpid(pid, &status, WNOHANG) == 0; tries++)
        usleep(1000);
    return status;
}

bool child_run(void (*work)(const void *argument, void *answer), const void *argument, void *answer, size_t size,
               unsigned timeout_ms, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno(error, KCACHE_ERROR_IO, "It could not be started");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];

    pid_t pid = fork();
    if (pid < 0)
        return error_errno(error, KCACHE_ERROR_IO, "It could not be started");
    if (pid == 0) {
        prepare_child();
        work(argument, answer);
        _exit(file_write(writer, answer, size) ? 0 : 1);
    }
    close_descriptor(&writer);

    ssize_t received = receive(reader, answer, size, monotonic_ms() + timeout_ms);
    int status = reap(pid);
    if (received == (ssize_t)size)
        return true;
    if (received < 0)
        return error_set(error, KCACHE_ERROR_TIMEOUT, "It gave no answer in %g seconds.", timeout_ms / 1000.0);
    if (WIFSIGNALED(status))
        return error_set(error, KCACHE_ERROR_CRASH, "It crashed (%s).", strsignal(WTERMSIG(status)));
    return error_set(error, KCACHE_ERROR_CRASH, "It ended the process, with status %d.", WEXITSTATUS(status));
}
