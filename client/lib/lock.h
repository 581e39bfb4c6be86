/* The one lock for all that the library keeps between calls. It is held briefly, and never across a fork(). */
#pragma once

void library_lock(void);
void library_unlock(void);
