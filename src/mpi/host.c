/*
 * The pool of host memory. The idle buffers that were used longest ago are
 * freed first.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "host.h"

#include "base/lock.h"

#include <stdlib.h>
#include <string.h>

/* The most that is idle. It holds both buffers of a call on 128 MiB. */
#define VKRDMA_MPI_HOST_COUNT 16
#define VKRDMA_MPI_HOST_SIZE  (257 * UCS_MBYTE)

typedef struct {
    void *address;
    size_t capacity;
} vkrdma_mpi_host_t;

static vkrdma_lock_t vkrdma_mpi_host_lock = VKRDMA_LOCK(LEAF);
static vkrdma_mpi_host_t vkrdma_mpi_host_idle[VKRDMA_MPI_HOST_COUNT];
static unsigned vkrdma_mpi_host_count; /* The oldest is first */
static size_t vkrdma_mpi_host_size;

/* The caller holds the lock. */
static void *vkrdma_mpi_host_remove(unsigned index)
{
    vkrdma_mpi_host_t *host = &vkrdma_mpi_host_idle[index];
    void *address           = host->address;

    vkrdma_mpi_host_size -= host->capacity;
    memmove(host, host + 1, (--vkrdma_mpi_host_count - index) * sizeof(*host));
    return address;
}

void *vkrdma_mpi_host_get(size_t length, size_t *capacity_p)
{
    void *address = NULL;
    size_t capacity;

    length = vkrdma_align_up(length, VKRDMA_MPI_HOST_ALIGNMENT);
    vkrdma_lock(&vkrdma_mpi_host_lock);
    for (unsigned i = vkrdma_mpi_host_count; (address == NULL) && (i-- > 0);) {
        capacity = vkrdma_mpi_host_idle[i].capacity;
        if ((capacity >= length) && (capacity / 2 < length)) {
            address     = vkrdma_mpi_host_remove(i);
            *capacity_p = capacity;
        }
    }
    vkrdma_unlock(&vkrdma_mpi_host_lock);

    if (address == NULL) {
        address     = aligned_alloc(VKRDMA_MPI_HOST_ALIGNMENT, length);
        *capacity_p = (address != NULL) ? length : 0;
    }
    return address;
}

void vkrdma_mpi_host_put(void *address, size_t capacity)
{
    void *oldest;

    if (capacity > VKRDMA_MPI_HOST_SIZE) {
        free(address);
        return;
    }

    /* free() may call UCX's memory hooks, so the lock is dropped for it */
    vkrdma_lock(&vkrdma_mpi_host_lock);
    while ((vkrdma_mpi_host_count == VKRDMA_MPI_HOST_COUNT) ||
           (vkrdma_mpi_host_size + capacity > VKRDMA_MPI_HOST_SIZE)) {
        oldest = vkrdma_mpi_host_remove(0);
        vkrdma_unlock(&vkrdma_mpi_host_lock);
        free(oldest);
        vkrdma_lock(&vkrdma_mpi_host_lock);
    }

    vkrdma_mpi_host_idle[vkrdma_mpi_host_count++] =
            (vkrdma_mpi_host_t){address, capacity};
    vkrdma_mpi_host_size += capacity;
    vkrdma_unlock(&vkrdma_mpi_host_lock);
}

void vkrdma_mpi_host_cleanup(void)
{
    while (vkrdma_mpi_host_count > 0) {
        free(vkrdma_mpi_host_remove(0));
    }
}
