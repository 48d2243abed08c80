/*
 * Keeping a program on the UCX that it, or its MPI, was built with.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_TOOLS_OWN_UCX_H_
#define VKRDMA_TOOLS_OWN_UCX_H_

/* The directory of a program's libucp, if the loader would take libucs from
 * another; or else NULL. That happens where libvkrdma, which needs libucs only,
 * is loaded first and was built against another UCX. */
char *own_ucx_directory(const char *program);

#endif
