/*
 * Ends the worker at the first allocation that fails. Left to itself, NVRTC may report a lack of memory as an error in
 * the source, and that would be stored and served as the verdict.
 */
#include "common/util.h"
#include "daemon/worker/contract.h"

/* AddressSanitizer brings its own allocator, and rules out a limit on address space anyway. */
#ifndef __SANITIZE_ADDRESS__

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static void *checked(void *memory, size_t size)
{
    if (!memory && size > 0)
        _exit(WORKER_EXIT_OUT_OF_MEMORY);
    return memory;
}

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    return checked(__libc_malloc(size), size);
}

__attribute__((visibility("default"))) void *calloc(size_t count, size_t size)
{
    return checked(__libc_calloc(count, size), count ? size : 0);
}

__attribute__((visibility("default"))) void *realloc(void *memory, size_t size)
{
    return checked(__libc_realloc(memory, size), size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)

#endif
