/*
 * Whether a GPU's memory stays on the GPU when a NIC registers it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PROBE_H_
#define VKRDMA_PROBE_H_

#include "nic/nic.h"

typedef enum {
    VKRDMA_PROBE_FAILED, /* The probe was not made, or not registered */
    VKRDMA_PROBE_STAYS,
    VKRDMA_PROBE_MOVES,  /* To system memory */
    VKRDMA_PROBE_UNTOLD, /* The kernel does not tell */
    VKRDMA_PROBE_LAST
} vkrdma_probe_result_t;

/* What would become of a block if this NIC registered its dma-buf. The block
 * itself is left alone. A failure comes with an errno value; any other result
 * is found once for each GPU and NIC. Logs no error. */
vkrdma_probe_result_t vkrdma_probe(const vkrdma_block_t *block,
                                   const vkrdma_nic_t *nic, int *error_p);

#endif
