/*
 * From CUDA C++ to a running kernel, through kcache.
 *
 *   saxpy                 loads the kernel on the first GPU, launches it and checks the numbers
 *   saxpy ARCH [DRIVER]   only compiles it, for a GPU such as sm_90 and a driver such as 12.4
 *
 * Build it with: cc saxpy.c -lkcache -ldl
 */
#include <stdio.h>

#include <kcache.h>

#include "cuda_driver.h"

#define COUNT 256

static const char source[] = "template <typename T> __global__ void saxpy(T a, const T *x, T *y)\n"
                             "{\n"
                             "    y[threadIdx.x] += a * x[threadIdx.x];\n"
                             "}\n";
static const char *const kernel = "saxpy<float>";

static void report(const kcache_result *result)
{
    if (result->status == KCACHE_OK)
        printf("%s: %zu bytes of %s for %s, from NVRTC %s\n%s", kcache_origin_name(result->origin), result->image_size,
               kcache_kind_name(result->kind), result->arch, result->toolkit, result->notes);
    else
        fprintf(stderr, "%s%s\n%s\n", result->log, result->message, result->remedy);
}

static int compile_only(const kcache_request *request)
{
    kcache_result *result;
    kcache_status status = kcache_compile(request, &result);
    report(result);
    kcache_result_free(result);
    if (status == KCACHE_OK)
        printf("The target was named (%s), so nothing was launched.\n", request->arch);
    return status != KCACHE_OK;
}

static int launch(const struct cuda *cuda, CUmodule module, const char *symbol)
{
    float a = 3, x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        y[i] = 1;
    }

    CUfunction function;
    CUdeviceptr device_x, device_y;
    CHECK(cuda->cuModuleGetFunction(&function, module, symbol));
    CHECK(cuda->cuMemAlloc(&device_x, sizeof x));
    CHECK(cuda->cuMemAlloc(&device_y, sizeof y));
    CHECK(cuda->cuMemcpyHtoD(device_x, x, sizeof x));
    CHECK(cuda->cuMemcpyHtoD(device_y, y, sizeof y));
    void *arguments[] = {&a, &device_x, &device_y};
    CHECK(cuda->cuLaunchKernel(function, 1, 1, 1, COUNT, 1, 1, 0, NULL, arguments, NULL));
    CHECK(cuda->cuMemcpyDtoH(y, device_y, sizeof y));

    int right = 0;
    for (int i = 0; i < COUNT; i++)
        right += y[i] == (float)(3 * i + 1);
    printf("The kernel ran, and %d of %d results are right.\n", right, COUNT);
    return right != COUNT;
}

static int load_and_launch(const struct cuda *cuda, const kcache_request *request)
{
    CUmodule module;
    kcache_result *result;
    kcache_status status = kcache_load(request, &module, &result);
    report(result);
    int failed = status != KCACHE_OK || launch(cuda, module, kcache_lowered_name(result, kernel));
    kcache_result_free(result);
    return failed;
}

int main(int argc, char **argv)
{
    kcache_request request = KCACHE_REQUEST_INIT;
    request.source = source;
    request.name = "saxpy.cu";
    request.name_expressions = &kernel;
    request.name_expression_count = 1;

    if (argc > 1) {
        request.arch = argv[1];
        request.driver = argv[2];
        return compile_only(&request);
    }

    struct cuda cuda;
    if (cuda_open_first_gpu(&cuda))
        return load_and_launch(&cuda, &request);

    puts("There is no GPU to use here.");
    request.arch = "sm_80";
    return compile_only(&request);
}
