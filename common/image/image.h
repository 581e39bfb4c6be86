/* An image is what a program hands to cuModuleLoadData(). Its kind is told from its bytes, never from a name. */
#pragma once

#include "common/image/fatbin.h"

enum image_format {
    IMAGE_NONE,
    IMAGE_CUBIN,
    IMAGE_PTX,
    IMAGE_FATBIN,
    IMAGE_LTOIR,
    IMAGE_HOST_ELF, /* Not an image, but it may hold some. */
};

/* The start of a file is enough. One that ends within its magic number counts, so that it is reported as truncated. */
enum image_format image_detect(struct bytes start);

/* Reads a cubin, PTX, LTO IR or the first fatbin. The arguments are as for fatbin_take(). */
bool image_take(struct bytes *rest, struct unpacker *unpacker, struct unit *unit, struct error *error);
