/*
 * The functions that Open MPI calls for each collective.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_ENTRIES_H_
#define VKRDMA_COLL_ENTRIES_H_

#include "module.h"

/* Offer one for each call that a lower module has. */
void vkrdma_coll_entries_install(vkrdma_coll_module_t *module);

/* Open MPI disables only the modules that it calls, so pass that on. */
void vkrdma_coll_entries_disable(vkrdma_coll_module_t *module);

#endif
