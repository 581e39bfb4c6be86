/* A miss, against the same compile by the same NVRTC in this process, which has compiled before. */
#include "tests/bench/bench.h"

#define SAMPLES 15

/* Long enough for the daemon to store the result and replace the worker, which would otherwise slow the baseline. */
#define REST_US 300000

static const char half_kernel[] =
    "#include <cuda_fp16.h>\n"
    "#include <cuda/std/complex>\n"
    "extern \"C\" __global__ void norm(const cuda::std::complex<float> *z, __half *out) {\n"
    "    out[threadIdx.x] = __float2half(cuda::std::abs(z[threadIdx.x]));\n"
    "}\n";

static void compile_in_daemon(const struct bench *bench __attribute__((unused)), const char *source)
{
    bench_ask(source, KCACHE_ORIGIN_MISS);
}

static void compile_here(const struct bench *bench, const char *source)
{
    AUTO_ARENA arena = {0};
    struct program program = {.source = source, .name = "bench.cu"};
    strings_add(&program.options, &arena, "-arch=sm_80");
    if (nvrtc_version(bench->nvrtc) >= NVRTC_OWN_CACHE_SINCE)
        strings_add(&program.options, &arena, "--no-cache");
    const struct strings *folders = &bench->install->include_dirs;
    for (size_t i = 0; i < folders->count; i++)
        strings_add(&program.options, &arena, arena_printf(&arena, "-I%s", folders->items[i]));

    CLEANUP(product_free) struct product product = {0};
    struct error error;
    bool compiled = nvrtc_compile(bench->nvrtc, &program, &product, &error) && product.result == NVRTC_SUCCESS;
    bench_require(compiled, buf_text(&product.log));
}

static double time_compile(void (*compile)(const struct bench *, const char *), const struct bench *bench,
                           const char *kernel)
{
    static unsigned serial;
    AUTO_BUF source = {0};
    buf_printf(&source, "%s// %u\n", kernel, serial++);
    double start = bench_now();
    compile(bench, buf_text(&source));
    return bench_now() - start;
}

static struct reading measure_in_turns(const struct bench *bench, const char *kernel)
{
    double misses[SAMPLES], direct[SAMPLES];
    time_compile(compile_here, bench, kernel);
    for (size_t i = 0; i < SAMPLES; i++) {
        usleep(REST_US);
        misses[i] = time_compile(compile_in_daemon, bench, kernel);
        usleep(REST_US);
        direct[i] = time_compile(compile_here, bench, kernel);
    }
    return (struct reading){bench_median(misses, SAMPLES), bench_median(direct, SAMPLES)};
}

struct reading measure_miss(const struct bench *bench)
{
    return measure_in_turns(bench, SMALL_KERNEL);
}

struct reading measure_miss_with_headers(const struct bench *bench)
{
    return measure_in_turns(bench, half_kernel);
}

/* With no rest, the daemon must start workers as fast as they are used up. */
struct reading measure_misses_in_a_row(const struct bench *bench)
{
    double misses[3 * SAMPLES], direct[3 * SAMPLES];
    usleep(REST_US);
    for (size_t i = 0; i < ARRAY_SIZE(direct); i++)
        direct[i] = time_compile(compile_here, bench, SMALL_KERNEL);
    for (size_t i = 0; i < ARRAY_SIZE(misses); i++)
        misses[i] = time_compile(compile_in_daemon, bench, SMALL_KERNEL);
    return (struct reading){bench_median(misses, ARRAY_SIZE(misses)), bench_median(direct, ARRAY_SIZE(direct))};
}
