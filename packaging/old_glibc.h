/* For the portable build, ahead of every file: what the sources use and the headers of glibc 2.17 lack. */
#pragma once

#include <pthread.h>

#define EM_CUDA 190

#if !__GLIBC_PREREQ(2, 18)
int pthread_setattr_default_np(const pthread_attr_t *attributes);
#endif
