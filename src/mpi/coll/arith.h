/*
 * MPI's predefined types and operators, as the library's arithmetic.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_ARITH_H_
#define VKRDMA_COLL_ARITH_H_

#include "mpi/layout.h"

#include "copy/arith.h"

/* Returns 0 if the library has none for this type and operator. */
int vkrdma_coll_arith(MPI_Datatype type, MPI_Op op, vkrdma_arith_t *arith_p);

#endif
