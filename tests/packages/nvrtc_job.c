/*
 * Usage: nvrtc_job LIBNVRTC FIRST COUNT
 * A program that knows nothing of kcache: it compiles COUNT kernels, numbered from FIRST, and checks each one's PTX.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compile(void *nvrtc, long number)
{
    int (*create)(void **, const char *, const char *, int, void *, void *) = dlsym(nvrtc, "nvrtcCreateProgram");
    int (*run)(void *, int, const char **) = dlsym(nvrtc, "nvrtcCompileProgram");
    int (*get_ptx)(void *, char *) = dlsym(nvrtc, "nvrtcGetPTX");
    int (*destroy)(void **) = dlsym(nvrtc, "nvrtcDestroyProgram");

    char name[32], source[128], ptx[8192];
    snprintf(name, sizeof name, "fill_%ld_", number);
    snprintf(source, sizeof source, "extern \"C\" __global__ void %s(int *out) { *out = 1; }", name);
    void *program;
    return create(&program, source, "job.cu", 0, NULL, NULL) || run(program, 1, (const char *[]){"-arch=compute_80"}) ||
           get_ptx(program, ptx) || destroy(&program) || !strstr(ptx, name);
}

int main(int argc, char **argv)
{
    void *nvrtc = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!nvrtc) {
        fprintf(stderr, "%s\n", argc == 4 ? dlerror() : "Usage: nvrtc_job LIBNVRTC FIRST COUNT");
        return 2;
    }
    for (long i = 0; i < strtol(argv[3], NULL, 10); i++)
        if (compile(nvrtc, strtol(argv[2], NULL, 10) + i))
            return 1;
    return 0;
}
