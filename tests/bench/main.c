/* Usage: bench TOOLKIT [WORD]. Runs the rows whose names hold WORD, under scripts/with-daemon. */
#include <stdio.h>

#include "tests/bench/bench.h"

static const struct row {
    const char *name;
    struct reading (*measure)(const struct bench *bench);
    const char *unit;
    double per_unit;
    const char *baseline;
    double limit; /* On the ratio to the baseline, or without one on the value; 0 for none. */
} rows[] = {
    {"hit, no headers", measure_hit, "us", 1, "bare socket", 3},
    {"miss, no headers", measure_miss, "ms", 1e3, "direct NVRTC", 1.5},
    {"miss, fp16 and cuda/std", measure_miss_with_headers, "ms", 1e3, "direct NVRTC", 1.5},
    {"misses with no pause", measure_misses_in_a_row, "ms", 1e3, "direct NVRTC", 0},
    {"idle daemon, resident", measure_memory, "MB", 1e6, NULL, 20},
};

static bool run_row(const struct row *row, const struct bench *bench)
{
    struct reading reading = row->measure(bench);
    double value = reading.value / row->per_unit, judged = row->baseline ? reading.value / reading.baseline : value;
    printf("%-26s %8.1f %s", row->name, value, row->unit);
    if (row->baseline)
        printf("   %-13s %7.1f %s   %5.2f times", row->baseline, reading.baseline / row->per_unit, row->unit, judged);
    bool within = row->limit == 0 || judged <= row->limit;
    if (row->limit != 0)
        printf("   (%s the limit of %g)", within ? "within" : "OVER", row->limit);
    putchar('\n');
    fflush(stdout);
    return within;
}

int main(int argc, char **argv)
{
    static struct installs installs;
    struct error error;
    struct bench bench = {.install = &installs.items[0], .daemon_pid = getenv("KCACHED_PID")};
    bench_require(argc >= 2 && bench.daemon_pid, "Run this through `make bench`.");
    bench_require(installs_add(&installs, argv[1], "configured", &error), error.message);
    struct nvrtc *nvrtc = nvrtc_open(bench.install->library, bench.install->builtins, &error);
    bench_require(nvrtc, error.message);
    bench.nvrtc = nvrtc;

    printf("NVRTC %s, %ld cores. Times are medians.\n", version_label(nvrtc_version(nvrtc)).text,
           sysconf(_SC_NPROCESSORS_ONLN));
    bool within = true;
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (argc == 2 || strstr(rows[i].name, argv[2]))
            within &= run_row(&rows[i], &bench);
    nvrtc_free(nvrtc);
    return !within;
}
