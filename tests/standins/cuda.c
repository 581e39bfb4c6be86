/* A stand-in for libcuda.so.1. It has devices and contexts and judges images, but runs nothing. */
#include <elf.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/standins/host.h"

#define RESULTS(X)                                                                                                     \
    X(CUDA_SUCCESS, 0)                                                                                                 \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                                     \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                                                   \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                                     \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                                       \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                                                                  \
    X(CUDA_ERROR_INVALID_IMAGE, 200)                                                                                   \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                                                 \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                                                               \
    X(CUDA_ERROR_INVALID_PTX, 218)                                                                                     \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                                                                         \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                                                          \
    X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)

#define DECLARE(name, value) name = (value),
enum {
    RESULTS(DECLARE)
};

static struct host visible;
static pid_t initialised_in; /* As with the real driver, a child forked after cuInit() can never use CUDA. */
static _Thread_local const struct host_gpu *current;

static bool is_ready(void)
{
    return initialised_in == getpid();
}

static int driver_version(void)
{
    return host_number("STANDIN_DRIVER", 13000);
}

static const struct host_gpu *find_gpu(const struct host *host, const char *word, size_t length)
{
    char *end;
    long index = strtol(word, &end, 10);
    if (length > 0 && end == word + length)
        return index >= 0 && index < host->count ? &host->gpus[index] : NULL;
    for (int i = 0; length > strlen("GPU-") && i < host->count; i++)
        if (strncmp(host->gpus[i].uuid, word, length) == 0)
            return &host->gpus[i];
    return NULL;
}

/* The list ends at the first word that names no GPU. */
static void apply_visible_devices(void)
{
    struct host host;
    host_read(&host);
    visible = host;
    const char *next = getenv("CUDA_VISIBLE_DEVICES");
    if (!next)
        return;
    for (visible.count = 0; visible.count < host.count;) {
        size_t length = strcspn(next, ",");
        const struct host_gpu *gpu = find_gpu(&host, next, length);
        if (!gpu)
            break;
        visible.gpus[visible.count++] = *gpu;
        next += length + (next[length] == ',');
    }
}

static void *do_nothing(void *argument)
{
    return argument;
}

EXPORT int cuInit(unsigned flags)
{
    host_record_call("cuInit");
    const char *behaviour = getenv("STANDIN_INIT");
    if (behaviour && strcmp(behaviour, "crash") == 0)
        raise(SIGSEGV);
    if (behaviour && strcmp(behaviour, "hang") == 0)
        sleep(120);
    if (flags != 0 || host_number("STANDIN_INIT", 0))
        return host_number("STANDIN_INIT", CUDA_ERROR_INVALID_VALUE);
    if (initialised_in)
        return is_ready() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;

    pthread_t thread; /* The real driver needs threads too. */
    if (pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0)
        return CUDA_ERROR_INVALID_VALUE;
    apply_visible_devices();
    if (visible.count == 0)
        return CUDA_ERROR_NO_DEVICE;
    initialised_in = getpid();
    return CUDA_SUCCESS;
}

EXPORT int cuDriverGetVersion(int *version)
{
    if (host_number("STANDIN_INIT", 0) == CUDA_ERROR_STUB_LIBRARY)
        return CUDA_ERROR_STUB_LIBRARY;
    *version = driver_version();
    return CUDA_SUCCESS;
}

#define NAME(name, value) {value, #name},
EXPORT int cuGetErrorName(int result, const char **name)
{
    static const struct {
        int value;
        const char *name;
    } names[] = {RESULTS(NAME)};
    *name = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].value == result)
            *name = names[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static int check_device(int device)
{
    if (!is_ready())
        return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < visible.count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

EXPORT int cuDeviceGetCount(int *count)
{
    *count = visible.count;
    return check_device(0);
}

EXPORT int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return check_device(ordinal);
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    enum {
        CAPABILITY_MAJOR = 75,
        CAPABILITY_MINOR = 76
    };
    if (check_device(device))
        return check_device(device);
    if (attribute != CAPABILITY_MAJOR && attribute != CAPABILITY_MINOR)
        return CUDA_ERROR_INVALID_VALUE;
    *value = attribute == CAPABILITY_MAJOR ? visible.gpus[device].sm / 10 : visible.gpus[device].sm % 10;
    return CUDA_SUCCESS;
}

EXPORT int cuDeviceGetName(char *name, int size, int device)
{
    if (!check_device(device))
        snprintf(name, (size_t)size, "%s", visible.gpus[device].name);
    return check_device(device);
}

EXPORT int cuDeviceGetUuid(uint8_t uuid[16], int device)
{
    if (check_device(device))
        return check_device(device);
    const char *next = visible.gpus[device].uuid + strlen("GPU");
    for (size_t i = 0; i < 16; i++, next += 2) {
        next += *next == '-';
        uuid[i] = (uint8_t)strtoul((char[]){next[0], next[1], '\0'}, NULL, 16);
    }
    return CUDA_SUCCESS;
}

/* A device's context is the address of its description. */
EXPORT int cuDevicePrimaryCtxRetain(const struct host_gpu **context, int device)
{
    if (!check_device(device))
        *context = &visible.gpus[device];
    return check_device(device);
}

EXPORT int cuCtxSetCurrent(const struct host_gpu *context)
{
    current = context;
    return check_device(0);
}

static int check_context(void)
{
    return !is_ready() ? CUDA_ERROR_NOT_INITIALIZED : current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

EXPORT int cuCtxGetDevice(int *device)
{
    if (!check_context())
        *device = (int)(current - visible.gpus);
    return check_context();
}

static int judge_cubin(const Elf64_Ehdr *header)
{
    if (header->e_machine != EM_CUDA)
        return CUDA_ERROR_INVALID_IMAGE;
    int sm = (int)(header->e_ident[EI_ABIVERSION] >= 8 ? header->e_flags >> 8 : header->e_flags) & 0xff;
    return sm / 10 == current->sm / 10 && sm <= current->sm ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

/* The highest PTX version of the driver, 84 for 8.4. It runs four majors behind CUDA's, but for two stretches. */
static long highest_ptx(void)
{
    int cuda = driver_version() / 1000 * 10 + driver_version() % 1000 / 10;
    return cuda < 110 ? cuda - 37 : cuda >= 126 && cuda < 130 ? cuda - 41 : cuda - 40;
}

static int judge_ptx(const char *text)
{
    const char *version = strstr(text, "\n.version "), *target = strstr(text, "\n.target sm_");
    if (!version || !target)
        return CUDA_ERROR_INVALID_IMAGE;
    char *dot;
    long major = strtol(version + strlen("\n.version "), &dot, 10);
    if (major * 10 + strtol(dot + 1, NULL, 10) > highest_ptx())
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return strtol(target + strlen("\n.target sm_"), NULL, 10) <= current->sm ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

EXPORT int cuModuleLoadData(const void **module, const void *image)
{
    host_record_call("cuModuleLoadData");
    int result = check_context() ? check_context() : host_number("STANDIN_LOAD", CUDA_SUCCESS);
    if (result == CUDA_SUCCESS && strncmp(image, ELFMAG, SELFMAG) == 0) {
        Elf64_Ehdr header;
        memcpy(&header, image, sizeof header);
        result = judge_cubin(&header);
    } else if (result == CUDA_SUCCESS) {
        result = judge_ptx(image);
    }
    if (result == CUDA_SUCCESS)
        *module = current;
    return result;
}
