/*
 * Finds out whether UCC can run a collective, and whether it has. Open MPI
 * falls back to its own algorithms without a word, and those are no rival.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <dlfcn.h>

#define RIVAL_UCC_LIBRARY "libucc.so.1"

/* UCC's ucc_coll_req_t, so that the build needs none of its headers */
typedef struct {
    int status; /* 0 once it has succeeded */
} rival_ucc_request_t;

__attribute__((visibility("default"))) int
ucc_collective_finalize(rival_ucc_request_t *request);

static uint64_t rival_ucc_count;

static void *rival_ucc_loaded(const char *library)
{
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
}

/* Takes the place of UCC's call, with which Open MPI ends each collective. */
int ucc_collective_finalize(rival_ucc_request_t *request)
{
    static __typeof__(ucc_collective_finalize) *next;

    if (next == NULL) {
        next = dlsym(rival_ucc_loaded(RIVAL_UCC_LIBRARY), __func__);
    }

    rival_ucc_count += (request->status == 0);
    return next(request);
}

uint64_t rival_ucc_completed(void)
{
    return rival_ucc_count;
}

/* Without its modules, UCC would take a CUDA address for the host's. */
const char *rival_ucc_refusal(memory_t memory)
{
    if (rival_ucc_loaded(RIVAL_UCC_LIBRARY) == NULL) {
        return "this Open MPI has no UCC";
    } else if (!memory_is_cuda(memory)) {
        return NULL;
    } else if ((rival_ucc_loaded("libucc_mc_cuda.so.1") == NULL) ||
               (rival_ucc_loaded("libucc_ec_cuda.so.1") == NULL)) {
        return "UCC has not loaded its CUDA modules, which need the CUDA "
               "runtime that it was built with";
    } else if (rival_ucc_loaded("libuct_cuda.so.0") == NULL) {
        return "UCX has not loaded its CUDA transports, which UCC needs";
    }

    return NULL;
}
