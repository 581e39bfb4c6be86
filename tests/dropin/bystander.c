/* Has nothing to do with NVRTC, and prints what a preloaded library could disturb. Also built as its own plugin. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((weak)) int nvrtcCompileProgram(void);
int shared_name(void);

int shared_name(void)
{
    return 0;
}

int main(void)
{
    free(malloc(100));
    printf("weak: %d\n", nvrtcCompileProgram != NULL);
    printf("default: %d\n", dlsym(RTLD_DEFAULT, "nvrtcCompileProgram") != NULL);
    printf("error: %s\n", dlerror());
    printf("own scope: %d\n", dlsym(RTLD_DEFAULT, "shared_name") != NULL);

    Dl_info next = {.dli_fname = "none"};
    dladdr(dlsym(RTLD_NEXT, "malloc"), &next);
    printf("next: %s\n", next.dli_fname);
    printf("error: %d\n", dlerror() != NULL);
    return fflush(stdout);
}
