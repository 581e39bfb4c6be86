/*
 * Prints the PTX of a kernel. The tests build it in each way in which a program reaches NVRTC:
 *
 *   -DOPENS='"NAME"'   with dlopen() and dlsym(); otherwise it is linked
 *   -DLOOKS_UP         linked, but it finds one function with RTLD_DEFAULT
 *   -DUNKNOWN=NAME     it prints the size of the kernel's LTO IR instead, as told by the function of that name
 *
 * As a shared library it is a plugin, whose entry point is main().
 */
#include <dlfcn.h>
#include <stdio.h>

int nvrtcCreateProgram(void **program, const char *source, const char *name, int count, void *texts, void *names);
int nvrtcCompileProgram(void *program, int count, const char **options);
int nvrtcGetPTXSize(void *program, size_t *size);
int nvrtcGetPTX(void *program, char *ptx);
int nvrtcDestroyProgram(void **program);

#define TEXT(name) #name
#define LOOK_UP(library, function) ((__typeof__(function) *)dlsym(library, TEXT(function)))

#ifdef OPENS
#define CALL(function) LOOK_UP(dlopen(OPENS, RTLD_NOW), function)
#else
#define CALL(function) function
#endif

static int print_output(void *program)
{
    size_t size = 0;
#if defined(UNKNOWN)
    int UNKNOWN(void *program, size_t *size);
    return CALL(UNKNOWN)(program, &size) || size == 0 || printf("%zu\n", size) < 0;
#elif defined(LOOKS_UP)
    LOOK_UP(RTLD_DEFAULT, nvrtcGetPTXSize)(program, &size);
#else
    CALL(nvrtcGetPTXSize)(program, &size);
#endif
    static char ptx[65536];
    return size <= 1 || size > sizeof ptx || CALL(nvrtcGetPTX)(program, ptx) || printf("%s", ptx) < 0;
}

int main(void)
{
    const char *source = "extern \"C\" __global__ void fill(int *out) { *out = 7; }";
    const char *options[] = {
        "-arch=compute_75",
#ifdef UNKNOWN
        "-dlto",
#endif
    };
    void *program;
    return CALL(nvrtcCreateProgram)(&program, source, "user.cu", 0, NULL, NULL) ||
           CALL(nvrtcCompileProgram)(program, sizeof options / sizeof *options, options) || print_output(program) ||
           fflush(stdout) || CALL(nvrtcDestroyProgram)(&program);
}
