#include "tests/standins/host.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Copies what stands between the separator at `text` and the next one, and returns the end of it. */
static const char *read_field(const char *text, char *field, size_t size)
{
    text += *text == ':';
    size_t length = strcspn(text, ":;");
    snprintf(field, size, "%.*s", (int)length, text);
    return text + length;
}

void host_read(struct host *host)
{
    host->count = 0;
    for (const char *next = getenv("STANDIN_GPUS"); next && *next && host->count < HOST_MAX_GPUS;) {
        struct host_gpu *gpu = &host->gpus[host->count++];
        char *end;
        gpu->sm = (int)strtol(next, &end, 10);
        next = read_field(end, gpu->name, sizeof gpu->name);
        next = read_field(next, gpu->uuid, sizeof gpu->uuid);
        next += *next == ';';
    }
}

int host_number(const char *variable, int fallback)
{
    const char *text = getenv(variable);
    return text && *text ? (int)strtol(text, NULL, 10) : fallback;
}

void host_record_call(const char *function)
{
    const char *path = getenv("STANDIN_CALLS");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return;
    dprintf(file, "%d %s\n", (int)getpid(), function);
    close(file);
}
