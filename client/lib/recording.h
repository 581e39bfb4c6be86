/*
 * Notes requests for `kcachectl warm`, in the file that KCACHE_RECORD names. It is the one file that the library
 * writes. It never makes it, and no failure to write reaches the job.
 */
#pragma once

#include "client/lib/order.h"

#define RECORD_VARIABLE "KCACHE_RECORD"

/* For an order to compile that is done with, well or badly. `nvrtc` is the program's own library, or NULL. */
void recording_add(const struct order *order, const char *nvrtc);

bool recording_is_on(void);
