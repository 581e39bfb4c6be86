/* The toolkits that this process can reach by itself. They are loaded when the first request needs them, for good. */
#pragma once

#include "common/cuda/install.h"
#include "common/planner.h"

struct local_toolkits {
    struct installs installs;
    struct nvrtc *libraries[INSTALLS_MAX];
    struct candidate candidates[INSTALLS_MAX];
};

/* NULL if memory runs out. The answer never changes. */
const struct local_toolkits *local_toolkits(void);
