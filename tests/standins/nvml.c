/* A stand-in for libnvidia-ml.so.1. Like the real one, it sees the whole host whatever CUDA_VISIBLE_DEVICES says. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/standins/host.h"

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_INVALID_ARGUMENT = 2,
};

static struct host host;

EXPORT int nvmlInit_v2(void)
{
    host_read(&host);
    return NVML_SUCCESS;
}

EXPORT int nvmlShutdown(void)
{
    return NVML_SUCCESS;
}

EXPORT int nvmlSystemGetDriverVersion(char *release, unsigned size)
{
    const char *given = getenv("STANDIN_RELEASE");
    snprintf(release, size, "%s", given ? given : "580.65.06");
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = (unsigned)host.count;
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, const struct host_gpu **gpu)
{
    if (index >= (unsigned)host.count)
        return NVML_ERROR_INVALID_ARGUMENT;
    *gpu = &host.gpus[index];
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetCudaComputeCapability(const struct host_gpu *gpu, int *major, int *minor)
{
    *major = gpu->sm / 10;
    *minor = gpu->sm % 10;
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetName(const struct host_gpu *gpu, char *name, unsigned size)
{
    snprintf(name, size, "%s", gpu->name);
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetUUID(const struct host_gpu *gpu, char *uuid, unsigned size)
{
    snprintf(uuid, size, "%s", gpu->uuid);
    return NVML_SUCCESS;
}
