/*
 * The names by which the launcher and the libraries know MPICH.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PRELOAD_MPICH_H_
#define VKRDMA_PRELOAD_MPICH_H_

/* MPICH's own name for its library, and Debian's */
#define VKRDMA_MPICH_SONAME        "libmpi.so.12"
#define VKRDMA_MPICH_DEBIAN_SONAME "libmpich.so.12"

#define VKRDMA_MPICH_PRELOAD "libvkrdma_mpich.so.0"

#define VKRDMA_MPICH_NETMOD   "MPIR_CVAR_CH4_NETMOD"
#define VKRDMA_MPICH_NO_LOCAL "MPIR_CVAR_NOLOCAL"

/* A handle of MPICH's library, or NULL if that is not loaded. "flags" are
 * further ones for dlopen(). */
void *vkrdma_preload_mpich(int flags);

#endif
