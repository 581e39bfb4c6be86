/* The files that a user names on the command line. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* "-" is standard input. A pipe will do. */
bool input_read(const char *path, size_t limit, struct buf *content, struct error *error);

/* "-" is standard output. A regular file is replaced whole or not at all. */
bool output_write(const char *path, const void *data, size_t size, struct error *error);
