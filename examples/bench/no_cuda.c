/*
 * Takes the place of cuda.c in a build without CUDA.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

static const char *cuda_open(void)
{
    worker_quit(OUTCOME_NO_DRIVER, "this build has no CUDA support");
}

static void cuda_close(void)
{
}

const memory_ops_t cuda_ops = {.open = cuda_open, .close = cuda_close};
