/* Usage: checker ARCH DRIVER FILE...   Prints what kcache_check() says of each file, a line of JSON each. */
#include <fcntl.h>
#include <jansson.h>
#include <kcache.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void check(const kcache_request *request, const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0)
        abort();

    /* Not a byte more, so that a sanitizer sees any read past the end. */
    size_t size = (size_t)status.st_size;
    void *image = size ? malloc(size) : NULL;
    if (size && (!image || read(fd, image, size) != status.st_size))
        abort();
    kcache_result *result;
    if (kcache_check(request, image, size, &result) != kcache_check(request, image, size, NULL))
        abort();
    free(image);
    close(fd);

    json_t *line = json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "status", kcache_status_name(result->status), "message",
                             result->message, "remedy", result->remedy, "notes", result->notes, "kind",
                             kcache_kind_name(result->kind), "arch", result->arch);
    json_dumpf(line, stdout, 0);
    putchar('\n');
    json_decref(line);
    kcache_result_free(result);
}

int main(int argc, char **argv)
{
    kcache_request request = KCACHE_REQUEST_INIT;
    request.arch = argv[1];
    request.driver = argv[2];
    for (int i = 3; i < argc; i++)
        check(&request, argv[i]);
    return 0;
}
