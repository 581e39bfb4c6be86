#include "tests/bench/bench.h"

#include <stdio.h>

void bench_fail(const char *problem)
{
    fprintf(stderr, "bench: %s\n", problem);
    exit(3);
}

size_t bench_ask(const char *source, kcache_origin origin)
{
    kcache_request request = KCACHE_REQUEST_INIT;
    request.source = source;
    request.name = "bench.cu";
    request.arch = "sm_80";
    request.flags = KCACHE_NO_FALLBACK;

    kcache_result *result;
    kcache_compile(&request, &result);
    bench_require(result->status == KCACHE_OK, result->message);
    bench_require(result->origin == origin, "A hit was a miss, or a miss was a hit.");
    size_t size = result->image_size;
    kcache_result_free(result);
    return size;
}

double bench_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double bench_median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_doubles);
    return samples[count / 2];
}
