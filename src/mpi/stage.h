/*
 * Stand-ins for the GPU buffers that MPI cannot be given.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_STAGE_H_
#define VKRDMA_MPI_STAGE_H_

#include "parts.h"

#include "scratch.h"

/* What a call does with a buffer. */
typedef enum {
    VKRDMA_MPI_READ,
    VKRDMA_MPI_WRITE,   /* Every byte */
    VKRDMA_MPI_RECEIVE, /* As many bytes as its status says */
    VKRDMA_MPI_UPDATE   /* Reads it, or may leave some of it as it was */
} vkrdma_mpi_role_t;

/* When a GPU buffer gets a stand-in. Its range is checked in every case. */
typedef enum {
    VKRDMA_MPI_ALWAYS,     /* MPI works on it with the CPU */
    VKRDMA_MPI_SCATTERED,  /* Unless each piece is contiguous */
    VKRDMA_MPI_MESSAGE,    /* Likewise, and the stand-in may be plain bytes */
    VKRDMA_MPI_COLLECTIVE, /* As SCATTERED, but ALWAYS under HCOLL or UCC */
    VKRDMA_MPI_BLOCKWISE,  /* If it has many short blocks, and can be packed */
    VKRDMA_MPI_PARTITIONS, /* Unless it is contiguous; it is always packed */
    VKRDMA_MPI_CHECK,      /* It needs none */
    VKRDMA_MPI_REFUSE      /* The call takes no GPU memory */
} vkrdma_mpi_policy_t;

typedef struct vkrdma_mpi_stage {
    vkrdma_mpi_role_t role;
    const void *base; /* The caller's argument */
    void *stand_in;   /* The argument that MPI gets */
    int packed;       /* It has no gaps, and so is not of the caller's type */
    int on_device;    /* Some of the data is */
    int one_region;   /* All of it is, and the gaps between its blocks too */
    vkrdma_mpi_span_t span;
    size_t filled; /* The most bytes that MPI writes */
    vkrdma_mpi_parts_t parts;
    void *host;                /* The memory of the stand-in is this, */
    size_t mapped;             /* from mmap if this is not 0, */
    size_t kept;               /* from host.h if this is not, */
    vkrdma_scratch_t *scratch; /* or this, or the caller's own */
    size_t held;               /* Host memory that it is counted for */
    vkrdma_region_t *claimed;  /* The layer's, which must outlast the call */

    /* Of a partitioned call, which copies each by itself */
    size_t partitions;
    atomic_char *stored; /* Since its start */
} vkrdma_mpi_stage_t;

/* Set by the first look-up; see vkrdma_region_possible. */
extern atomic_int vkrdma_mpi_watching;

/* Whether it is known that the process has never had GPU memory. */
static inline int vkrdma_mpi_is_host_only(void)
{
    return vkrdma_mpi_watching && !vkrdma_region_possible;
}

/* Whether the CPU must keep off an address; true of a freed one too. */
int vkrdma_mpi_is_device(const void *address);

/* Whether CUDA memory is a buffer in this job. */
int vkrdma_mpi_takes_cuda(void);

static inline int vkrdma_mpi_stage_has_copy(const vkrdma_mpi_stage_t *stage)
{
    return (stage->host != NULL) || (stage->scratch != NULL);
}

/* A partitioned call reaches UCX later, and ignores its errors. So even without
 * a copy, its stage keeps the layer's memory and checks the range again. */
static inline int vkrdma_mpi_stage_lasts(const vkrdma_mpi_stage_t *stage)
{
    return vkrdma_mpi_stage_has_copy(stage) || (stage->partitions != 0);
}

/*
 * Decide on a buffer. Only a stage that lasts needs the calls below. If it
 * is packed, the layout's type_p is set to a type of as many plain bytes.
 * UCS_ERR_UNSUPPORTED is the policy's refusal, and UCS_ERR_UNREACHABLE that of
 * a job which does not run on UCX. A bad range has been logged.
 */
ucs_status_t vkrdma_mpi_stage_init(vkrdma_mpi_stage_t *stage, const void *base,
                                   const vkrdma_mpi_layout_t *layout,
                                   vkrdma_mpi_role_t role,
                                   vkrdma_mpi_policy_t policy);

/* Fill the stand-in, if the role needs that. */
ucs_status_t vkrdma_mpi_stage_load(const vkrdma_mpi_stage_t *stage);

/* Copy back at most "limit" bytes, if the role needs that; never the gaps. */
ucs_status_t
vkrdma_mpi_stage_store(const vkrdma_mpi_stage_t *stage, size_t limit);

/* Load or store some partitions; those that were stored before are left. */
ucs_status_t vkrdma_mpi_stage_partitions(const vkrdma_mpi_stage_t *stage,
                                         size_t first, size_t end);

void vkrdma_mpi_stage_cleanup(vkrdma_mpi_stage_t *stage);

#endif
