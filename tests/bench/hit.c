/* A hit, against the least that any daemon could cost: the source out and the image back over a Unix socket. */
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/file.h"
#include "tests/bench/bench.h"

/* The two take turns in short runs, so that a change in the machine's load falls on both. */
#define TURNS 100
#define TURN_LENGTH 200

struct echo {
    int socket;
    pid_t pid;
    size_t request_size;
    size_t reply_size;
    char *bytes;
};

static void echo_serve(const struct echo *echo, int socket)
{
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, socket, &event);
    while (epoll_wait(poller, &event, 1, -1) == 1 && read(socket, echo->bytes, echo->request_size) > 0)
        file_write(socket, echo->bytes, echo->reply_size);
    _exit(0);
}

static struct echo echo_start(size_t request_size, size_t reply_size)
{
    int ends[2];
    bench_require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "Cannot make a socket.");
    struct echo echo = {ends[0], fork(), request_size, reply_size, calloc(1, request_size + reply_size)};
    bench_require(echo.pid >= 0 && echo.bytes, "Cannot start the bare server.");
    close(ends[echo.pid == 0 ? 0 : 1]);
    if (echo.pid == 0)
        echo_serve(&echo, ends[1]);
    return echo;
}

static void echo_ask(const struct echo *echo)
{
    bench_require(file_write(echo->socket, echo->bytes, echo->request_size) &&
                      recv(echo->socket, echo->bytes, echo->reply_size, MSG_WAITALL) == (ssize_t)echo->reply_size,
                  "The bare server does not answer.");
}

static void echo_stop(struct echo *echo)
{
    close(echo->socket);
    waitpid(echo->pid, NULL, 0);
    free(echo->bytes);
}

struct reading measure_hit(const struct bench *bench __attribute__((unused)))
{
    static double hits[TURNS * TURN_LENGTH], bare[TURNS * TURN_LENGTH];
    CLEANUP(echo_stop) struct echo echo = echo_start(strlen(SMALL_KERNEL), bench_ask(SMALL_KERNEL, KCACHE_ORIGIN_MISS));
    sleep(1); /* Lets the daemon replace the worker that it used. */

    for (size_t first = 0; first < ARRAY_SIZE(hits); first += TURN_LENGTH) {
        for (size_t i = first; i < first + TURN_LENGTH; i++) {
            double start = bench_now();
            bench_ask(SMALL_KERNEL, KCACHE_ORIGIN_HIT);
            hits[i] = bench_now() - start;
        }
        for (size_t i = first; i < first + TURN_LENGTH; i++) {
            double start = bench_now();
            echo_ask(&echo);
            bare[i] = bench_now() - start;
        }
    }
    return (struct reading){bench_median(hits, ARRAY_SIZE(hits)), bench_median(bare, ARRAY_SIZE(bare))};
}
