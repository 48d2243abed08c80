/*
 * Which calls may have a plan under Open MPI, and the tags of their messages.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"

#include "../job.h"

/* No receive of the application's matches a negative tag. pml/ucx has 24 bits
 * of it, and Open MPI's own collectives count downward from the top. */
#define VKRDMA_COLL_TAG_LOWEST (-(1 << 23))
#define VKRDMA_COLL_TAG_CALLS  (1u << 17)

/* Open MPI's count goes back before it reaches ours, but not to the first tags,
 * which its oldest persistent requests still have. */
#define VKRDMA_COLL_THEIR_TAG_LOWEST (VKRDMA_COLL_TAG_LOWEST + (1 << 21))
#define VKRDMA_COLL_THEIR_TAG_AGAIN  (-(1 << 20))

static int vkrdma_coll_all_take_part(vkrdma_coll_module_t *module)
{
    if (!module->surveyed) {
        module->surveyed      = 1;
        module->all_take_part = vkrdma_mpi_job_runs_on_ucx() &&
                                vkrdma_mpi_job_all_have(module->comm,
                                                        VKRDMA_MPI_PART_COLL);
        module->on_one_node = !ompi_group_have_remote_peers(
                module->comm->c_local_group);
    }
    return module->all_take_part;
}

void vkrdma_coll_count_request(const vkrdma_coll_args_t *args)
{
    vkrdma_coll_module_t *module = args->module;

    module->persistent += (args->form == VKRDMA_COLL_PERSISTENT) &&
                          (module->persistent < VKRDMA_COLL_TAG_CALLS);
    if ((module->comm->c_nbc_tag < VKRDMA_COLL_THEIR_TAG_LOWEST) &&
        !OMPI_COMM_IS_INTER(module->comm) &&
        vkrdma_coll_all_take_part(module)) {
        module->comm->c_nbc_tag = VKRDMA_COLL_THEIR_TAG_AGAIN;
    }
}

/* A user who turns HCOLL or UCC on wants them to have the host's calls. Only a
 * blocking call can go to them once the ranks have found that it is one. */
int vkrdma_coll_may_plan(const vkrdma_coll_args_t *args)
{
    vkrdma_coll_module_t *module = args->module;

    /* No rank knows whether the others have freed the request with a tag. */
    if ((args->form == VKRDMA_COLL_PERSISTENT) &&
        (module->persistent == VKRDMA_COLL_TAG_CALLS)) {
        return 0;
    }

    /* Between nodes a broadcast needs a tree, which Open MPI has */
    return vkrdma_coll_all_take_part(module) &&
           (module->on_one_node || (args->kind != VKRDMA_COLL_BCAST)) &&
           (!vkrdma_mpi_job_has_foreign_collectives() ||
            ((args->op != NULL) && (args->form == VKRDMA_COLL_BLOCKING)));
}

/* Persistent calls may start in any order, so each has tags of its own. Pairs
 * post everything within the call, so they can all have one. */
int vkrdma_coll_take_tags(const vkrdma_coll_args_t *args,
                          vkrdma_coll_pattern_t pattern)
{
    unsigned call = 0;

    if (args->form == VKRDMA_COLL_PERSISTENT) {
        call = 1 + args->module->persistent;
    } else if (pattern != VKRDMA_COLL_PAIRS) {
        call = 1 + VKRDMA_COLL_TAG_CALLS +
               (args->module->planned++ % VKRDMA_COLL_TAG_CALLS);
    }
    return VKRDMA_COLL_TAG_LOWEST + (int)(call * VKRDMA_COLL_TAGS);
}
