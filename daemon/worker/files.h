/*
 * The only file system that the compiler sees. A file is fetched from the daemon the first time that its path is looked
 * for, and then lives in this process's memory; its descriptors are numbers that the kernel knows nothing of.
 *
 * The functions that stand in for system calls return as those do: a negative errno on failure.
 */
#pragma once

#include <sys/stat.h>

#include "common/util.h"
#include "proto/worker.pb-c.h"

/* Far above any real descriptor, so that the seccomp filter can tell them apart. */
#define FILES_FIRST_FD (1 << 24)

/* Before this no file exists. `job` must stay. */
void files_begin(const Kcache__Job *job);

/* Whether a file that was fetched mentions the time of the compile. */
bool files_depend_on_time(void);
bool text_depends_on_time(const char *text, size_t size);

long files_open(const char *path, int flags);
long files_stat(const char *path, struct stat *status);
long files_getcwd(char *buffer, size_t size);

long files_fstat(int fd, struct stat *status);
long files_read(int fd, void *buffer, size_t size);
long files_lseek(int fd, long offset, int whence);
long files_close(int fd);
