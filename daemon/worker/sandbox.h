/*
 * Confines this process for good, before any of the toolkit's code runs. Afterwards it can compute, map memory, start
 * threads and talk to the daemon. It needs no root, namespaces or recent kernel.
 */
#pragma once

#include "common/error.h"

bool sandbox_enter(uint64_t memory_limit, uint64_t cpu_seconds, struct error *error);
