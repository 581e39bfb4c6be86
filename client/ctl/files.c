#include "client/ctl/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/file.h"

bool input_read(const char *path, size_t limit, struct buf *content, struct error *error)
{
    AUTO_CLOSE int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    bool too_large = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size > limit;
    if (fd >= 0 && !too_large && file_read(fd, limit, content))
        return true;
    if (!too_large && errno != EFBIG)
        return error_errno(error, KCACHE_ERROR_INVALID, "Cannot read %s", path);
    return error_set(error, KCACHE_ERROR_LIMIT, "%s is larger than the limit of %zu MiB.", path, limit / MIB);
}

static bool write_in_place(const char *path, const void *data, size_t size)
{
    AUTO_CLOSE int fd =
        streq(path, "-") ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return fd >= 0 && file_write(fd, data, size) && close(take_descriptor(&fd)) == 0;
}

static bool replace(const char *path, mode_t mode, const void *data, size_t size)
{
    AUTO_BUF temporary = {0};
    buf_printf(&temporary, "%.*s.kcache-XXXXXX", (int)(path_base(path) - path), path);
    AUTO_CLOSE int fd = temporary.failed ? -1 : mkostemp(temporary.data, O_CLOEXEC);
    if (fd < 0)
        return errno == EACCES && write_in_place(path, data, size);
    if (fchmod(fd, mode) == 0 && file_write(fd, data, size) && close(take_descriptor(&fd)) == 0 &&
        rename(temporary.data, path) == 0)
        return true;
    int cause = errno;
    unlink(temporary.data);
    errno = cause;
    return false;
}

bool output_write(const char *path, const void *data, size_t size, struct error *error)
{
    mode_t mask = umask(0);
    umask(mask);
    struct stat status = {.st_mode = S_IFREG | (0666 & ~mask)};
    lstat(path, &status);
    bool written = !streq(path, "-") && S_ISREG(status.st_mode) ? replace(path, status.st_mode & 0777, data, size)
                                                                : write_in_place(path, data, size);
    return written || error_errno(error, KCACHE_ERROR_INVALID, "Cannot write %s", path);
}
