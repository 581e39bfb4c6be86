/*
 * The few calls of the CUDA Driver API that the examples make, through dlopen(), so that they build and start on a
 * machine without CUDA. A real program would include <cuda.h> and link with -lcuda instead.
 */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUctx_st *CUcontext;
typedef unsigned long long CUdeviceptr;

struct cuda {
    int (*cuInit)(unsigned flags);
    int (*cuDeviceGet)(int *device, int ordinal);
    int (*cuDevicePrimaryCtxRetain)(CUcontext *context, int device);
    int (*cuCtxSetCurrent)(CUcontext context);
    int (*cuModuleGetFunction)(CUfunction *function, CUmodule module, const char *symbol);
    int (*cuMemAlloc)(CUdeviceptr *memory, size_t size);
    int (*cuMemcpyHtoD)(CUdeviceptr to, const void *from, size_t size);
    int (*cuMemcpyDtoH)(void *to, CUdeviceptr from, size_t size);
    int (*cuLaunchKernel)(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                          void **extra);
};

#define CHECK(call) cuda_check(call, #call)

static inline void cuda_check(int result, const char *call)
{
    if (result != 0) {
        fprintf(stderr, "%s failed with CUDA error %d.\n", call, result);
        exit(1);
    }
}

#define BIND(name, version) (*(void **)&cuda->name = dlsym(library, #name version))

/* Makes a context on the first GPU current. False if there is no driver or no GPU. */
static inline bool cuda_open_first_gpu(struct cuda *cuda)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library || !BIND(cuInit, "") || !BIND(cuDeviceGet, "") || !BIND(cuDevicePrimaryCtxRetain, "") ||
        !BIND(cuCtxSetCurrent, "") || !BIND(cuModuleGetFunction, "") || !BIND(cuMemAlloc, "_v2") ||
        !BIND(cuMemcpyHtoD, "_v2") || !BIND(cuMemcpyDtoH, "_v2") || !BIND(cuLaunchKernel, "") || cuda->cuInit(0) != 0)
        return false;

    int device;
    CUcontext context;
    CHECK(cuda->cuDeviceGet(&device, 0));
    CHECK(cuda->cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuda->cuCtxSetCurrent(context));
    return true;
}
