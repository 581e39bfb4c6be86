/* The resident set of the daemon itself, at rest after the rows above. */
#include <fcntl.h>

#include "common/file.h"
#include "tests/bench/bench.h"

struct reading measure_memory(const struct bench *bench)
{
    sleep(1);
    AUTO_BUF path = {0};
    AUTO_BUF status = {0};
    buf_printf(&path, "/proc/%s/status", bench->daemon_pid);
    AUTO_CLOSE int file = open(buf_text(&path), O_RDONLY | O_CLOEXEC);
    const char *line = file_read(file, MIB, &status) ? strstr(buf_text(&status), "VmRSS:") : NULL;
    bench_require(line, "Cannot read the daemon's memory use.");
    return (struct reading){.value = strtod(line + strlen("VmRSS:"), NULL) * 1024};
}
