/*
 * What libvkrdma_ucx does when it is loaded: by vkrdma-run, or as a dependency
 * of libvkrdma.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PRELOAD_START_H_
#define VKRDMA_PRELOAD_START_H_

/* "X.Y" loads the module for that UCX, whichever is in use. "none" loads no
 * module and changes no setting. */
#define VKRDMA_START_VARIABLE "VKRDMA_UCX"

/* What "vkrdma-run --layer" adds to VK_INSTANCE_LAYERS. */
#define VKRDMA_START_LAYER "VK_LAYER_VKRDMA_memory"

/* Whether UCP or MPI had started before this library was loaded. */
__attribute__((visibility("default"))) int vkrdma_ucx_came_late(void);

/* Whether the process has MPICH, and not the wrappers that it needs. */
__attribute__((visibility("default"))) int vkrdma_ucx_beside_bare_mpich(void);

/* Load the module for the UCX that the process has, once. */
void vkrdma_start_module(void);

/* Give UCX, Open MPI and Mesa the defaults that GPU buffers need. */
void vkrdma_start_defaults(const char *libdir);

#endif
