/*
 * What the code here needs from an MPI. It is compiled once for each, with that
 * MPI's directory on the include path. Its "traits.h" has the part that must be
 * inline, and its sources have the rest.
 *
 *   VKRDMA_MPI_KNOWS_GPUS        it copies GPU memory by our functions
 *   VKRDMA_MPI_HAS_LARGE_COUNTS  it has the calls whose names end in _c
 *   VKRDMA_MPI_KIND_OF()         whose error handler a handle has; see error.h
 *   vkrdma_mpi_type_is_usable()  unlike MPI's calls, it raises no error
 *   vkrdma_mpi_type_is_basic()   predefined, so that it lists no addresses
 *   vkrdma_mpi_type_is_dense()   its elements are plain bytes, with no gaps
 *   vkrdma_mpi_type_has_runs()   it may have several regular runs of blocks
 *   vkrdma_mpi_type_size(), vkrdma_mpi_extent(), vkrdma_mpi_type_bounds()
 *   vkrdma_mpi_received()        the bytes that a status tells of
 *   vkrdma_mpi_peek()            whether a request is known to have ended
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_NATIVE_H_
#define VKRDMA_MPI_NATIVE_H_

#include "traits.h"

/* No handle has this value, not even MPI_DATATYPE_NULL. */
#define VKRDMA_MPI_NO_TYPE ((MPI_Datatype)0)

/* A handle is a pointer in one MPI, and an integer in another. */
#define VKRDMA_MPI_KEY(_handle)        ((void *)(intptr_t)(_handle))
#define VKRDMA_MPI_HANDLE(_type, _key) ((_type)(intptr_t)(_key))

struct vkrdma_mpi_shape;

/* Fill in a shape's offset and layout. Returns 0 if there is no memory. */
int vkrdma_mpi_type_read(MPI_Datatype type, struct vkrdma_mpi_shape *shape);

/* Call "test" on the offset at which each regular run of blocks begins, until
 * it returns true. A vector is one such run. */
int vkrdma_mpi_type_any(MPI_Datatype type, MPI_Aint offset,
                        int (*test)(MPI_Aint offset, void *arg), void *arg);

/* Whether point-to-point calls go through UCX. */
int vkrdma_mpi_job_runs_on_ucx(void);

/* Whether HCOLL or UCC is on. They touch a Vulkan address with the CPU. */
int vkrdma_mpi_job_has_foreign_collectives(void);

/* These raise the errors that MPI would not: for a request that has no work and
 * has been started, and for any that is about to be freed. */
int vkrdma_mpi_request_check_start(MPI_Request handle);
int vkrdma_mpi_request_check_free(MPI_Request handle);

#endif
