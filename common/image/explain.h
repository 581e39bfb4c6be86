/* Words for a ruling, for someone who has never heard of PTX. `inspect`, `doctor` and kcache_check() share them. */
#pragma once

#include "common/image/unit.h"

/* What made the code, which decides how the user gets other code. */
enum maker {
    MAKER_BUILD,    /* A build with nvcc: a library, a program, a fatbin. */
    MAKER_COMPILER, /* One run of nvcc or NVRTC: a cubin or PTX. */
    MAKER_CUPY,
    MAKER_KEOPS,
    MAKER_NVIDIA, /* One of NVIDIA's own libraries, which no user can rebuild. */
};

struct failure {
    const struct unit *unit;
    struct ruling ruling;
    const struct target *target;
    enum maker maker;
};

/* Appends the cause to error->message as sentences about `subject`, such as "It". */
void explain_cause(const struct failure *failure, const char *subject, struct error *error);

/* Appends to error->remedy. */
void explain_remedy(const struct failure *failure, struct error *error);

/* Appends to error->remedy the toolkits that suit a GPU and driver: "CUDA 11.8 or newer". */
void explain_toolkits(const struct target *target, struct error *error);
