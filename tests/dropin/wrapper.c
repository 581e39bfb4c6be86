/* Stands in front of one function of NVRTC's, as a tool does that keeps a copy of a program's PTX. */
#include <dlfcn.h>
#include <stdio.h>

int nvrtcGetPTX(void *program, char *ptx);

int nvrtcGetPTX(void *program, char *ptx)
{
    int (*next)(void *, char *) = dlsym(RTLD_NEXT, "nvrtcGetPTX");
    puts("wrapped");
    return next(program, ptx);
}
