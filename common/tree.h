/* libc's balanced trees, which serve as the maps of this project. No choice of keys can make one slow. */
#pragma once

/* It also declares a `struct entry`, for hsearch(), and that name is the store's. */
#define entry hsearch_entry
#include <search.h>
#undef entry

/* For tdestroy(), when the tree does not own its items. */
static inline void keep_item(void *item)
{
    (void)item;
}
