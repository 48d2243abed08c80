/*
 * Finding a loaded MPICH, also one that is not in the global scope.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpich.h"

#include <dlfcn.h>
#include <stddef.h>

void *vkrdma_preload_mpich(int flags)
{
    void *handle = dlopen(VKRDMA_MPICH_SONAME, RTLD_LAZY | RTLD_NOLOAD | flags);

    return (handle != NULL) ? handle :
                              dlopen(VKRDMA_MPICH_DEBIAN_SONAME,
                                     RTLD_LAZY | RTLD_NOLOAD | flags);
}
