/*
 * The datatypes and communicators that the table of calls uses.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_MPI_OBJECTS_H_
#define TEST_MPI_OBJECTS_H_

#include "trial.h"

/* The caller frees a type with objects_free_type(). */
MPI_Datatype objects_type(type_t which);

/* A type for MPI_BOTTOM that stands for "type" at an address. */
MPI_Datatype objects_type_at(MPI_Datatype type, const void *address);

void objects_free_type(MPI_Datatype *type);

/* Made on first use; MPI_COMM_NULL if there are too few ranks for it. */
MPI_Comm objects_comm(variant_t variant);

void objects_free_comms(void);

#endif
