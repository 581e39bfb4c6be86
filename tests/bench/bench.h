/* What the rows of `make bench` share. A row is a function that measures, and a line of the table in main.c. */
#pragma once

#include "common/cuda/install.h"
#include "common/cuda/nvrtc.h"

struct bench {
    const struct install *install; /* The daemon's only toolkit. */
    const struct nvrtc *nvrtc;     /* The same, loaded here. */
    const char *daemon_pid;
};

/* Times are in microseconds. */
struct reading {
    double value;
    double baseline; /* What it is compared with, measured in turns with it; 0 if nothing. */
};

struct reading measure_hit(const struct bench *bench);
struct reading measure_miss(const struct bench *bench);
struct reading measure_miss_with_headers(const struct bench *bench);
struct reading measure_misses_in_a_row(const struct bench *bench);
struct reading measure_memory(const struct bench *bench);

#define SMALL_KERNEL                                                                                                   \
    "extern \"C\" __global__ void saxpy(int n, float a, const float *x, float *y) {\n"                                 \
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"                                                             \
    "    if (i < n) y[i] += a * x[i];\n"                                                                               \
    "}\n"

/* Asks the daemon, and ends the run unless the answer comes from `origin`. Returns the size of the image. */
size_t bench_ask(const char *source, kcache_origin origin);

__attribute__((noreturn)) void bench_fail(const char *problem);

static inline void bench_require(bool condition, const char *problem)
{
    if (!condition)
        bench_fail(problem);
}

double bench_now(void);

/* Sorts the samples. */
double bench_median(double *samples, size_t count);
