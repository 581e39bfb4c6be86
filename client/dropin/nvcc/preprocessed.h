/*
 * The adapter for extensions has nvcc preprocess a source in order to name the build, and on a miss the compile would
 * preprocess it again. So the first nvcc saves each of GCC's outputs under a digest of its command, and the second
 * uses that file in place of running the same command. The adapter checks that no header has changed in between.
 *
 * KCACHE_SAVE_PREPROCESSED and KCACHE_USE_PREPROCESSED name the directory for the first and for the second.
 */
#pragma once

#include "common/util/arena.h"

/* For the command of cc1plus. Each ends the process if the output is in place, or else returns. */
void preprocessed_save(const struct strings *words);
void preprocessed_use(const struct strings *words);
