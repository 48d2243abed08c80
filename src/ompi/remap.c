/*
 * Part of the preloaded library. Under Open MPI, its memory hooks stand in for
 * UCX's, and they miss the pages that MREMAP_FIXED replaces. A pin or a NIC's
 * registration of those would stay, and transfers would miss the new pages.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "remap.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>

#if defined(__x86_64__)
#define VKRDMA_MPI_LIBC_VERSION "GLIBC_2.2.5"
#else
#define VKRDMA_MPI_LIBC_VERSION "GLIBC_2.17"
#endif

/* Programs bind to this version, but dlsym() passes it over, as it is not the
 * default. So the hooks still patch libc's function, which realloc() uses. */
VKRDMA_MPI_EXPORT __typeof__(mremap) vkrdma_mpi_mremap;
__asm__(".symver vkrdma_mpi_mremap, mremap@" VKRDMA_MPI_LIBC_VERSION);

static __typeof__(mremap) *_Atomic vkrdma_mpi_next_mremap;
static void (*_Atomic vkrdma_mpi_report_remap)(void *address, size_t length);

/* Early, since the first use may be inside an allocator that dlsym() calls. But
 * UCX's constructor can come sooner still, and must reach its own hook. */
__attribute__((constructor)) static void vkrdma_mpi_find_mremap(void)
{
    vkrdma_mpi_next_mremap = dlsym(RTLD_NEXT, "mremap");
}

void vkrdma_mpi_watch_remap(void (*report)(void *address, size_t length))
{
    vkrdma_mpi_report_remap = report;
}

void *vkrdma_mpi_mremap(void *address, size_t old_length, size_t length,
                        int flags, ...)
{
    void (*report)(void *, size_t) = vkrdma_mpi_report_remap;
    void *target                   = NULL;
    va_list args;

    /* Each other flag that Linux has gives the argument a meaning. */
    if (flags & ~MREMAP_MAYMOVE) {
        va_start(args, flags);
        target = va_arg(args, void *);
        va_end(args);
    }

    if ((flags & MREMAP_FIXED) && (report != NULL)) {
        report(target, length);
    }

    if (vkrdma_mpi_next_mremap == NULL) {
        vkrdma_mpi_find_mremap();
    }
    return vkrdma_mpi_next_mremap(address, old_length, length, flags, target);
}
