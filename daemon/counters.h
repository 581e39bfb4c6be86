/* What the daemon counts since it started: for the host, for each user and for each toolkit. */
#pragma once

#include "common/util.h"

#define COUNTERS(X)                                                                                                    \
    X(REQUESTS, "requests")                                                                                            \
    X(HITS, "hits")                                                                                                    \
    X(MISSES, "misses")                                                                                                \
    X(JOINED, "joined")                                                                                                \
    X(REFUSED, "refused")                                                                                              \
    X(ABANDONED, "abandoned")                                                                                          \
    X(COMPILES, "compiles")                                                                                            \
    X(COMPILE_ERRORS, "compile_errors")                                                                                \
    X(TIMEOUTS, "timeouts")                                                                                            \
    X(CRASHES, "crashes")                                                                                              \
    X(COMPILE_MS, "compile_ms")                                                                                        \
    X(SAVED_MS, "saved_ms")

#define COUNTER_ID(id, name) COUNTER_##id,
enum counter {
    COUNTERS(COUNTER_ID) COUNTER_COUNT
};

struct counters {
    uint64_t values[COUNTER_COUNT];
};

static inline const char *counter_name(enum counter counter)
{
#define COUNTER_NAME(id, name) name,
    static const char *const names[] = {COUNTERS(COUNTER_NAME)};
    return names[counter];
}
