/* What kcached and the program kcache-worker agree on, beside proto/worker.proto. */
#pragma once

/* The worker's end of the socket to the daemon. */
#define WORKER_CHANNEL_FD 3

/* With this argument the program compiles nothing: it writes a struct driver_report to the channel and exits. */
#define WORKER_PROBE_ARGUMENT "--probe-gpus"

enum worker_exit {
    WORKER_EXIT_DONE = 0,
    WORKER_EXIT_FAILED = 1,
    WORKER_EXIT_OUT_OF_MEMORY = 3,
};
