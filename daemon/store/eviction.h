/*
 * Keeps the store within its size. These run on the store's thread.
 *
 * Space is taken from the user who holds the most, so a flood pushes out its own maker's entries. Among one user's
 * holds the rule is Greedy-Dual-Size-Frequency: a hold is worth the compile time that it saves per byte, times its
 * uses, on top of a floor that rises to the worth of each hold that is evicted. So what is cheap, large and unused goes
 * first, and what was once precious sinks below the floor unless it is used again.
 */
#pragma once

#include <sys/types.h>

#include "daemon/store/database.h"

static inline uint64_t eviction_largest_entry(uint64_t max_size, uint64_t user_size)
{
    return MIN(max_size / 4, user_size);
}

double eviction_worth(double floor, uint64_t compile_ms, uint64_t size, uint64_t hits);

/* False if the entry is not to be stored: it is too large, or pins leave no room. */
bool eviction_make_room(struct database *database, uid_t uid, uint64_t size);

/* Does a little of the upkeep: expired errors, a store that is over its size, free pages. True if there is more. */
bool eviction_tidy(struct database *database);
