/* Code compiled with -rdc may call functions that another file defines. It loads only once it is linked with that. */
#pragma once

#include "common/image/bytes.h"
#include "common/image/unit.h"

/* Marks the unit as unlinked if this whole cubin or PTX calls a function that neither it nor the driver defines. */
void imports_note(struct unit *unit, struct bytes content, kcache_kind kind);
