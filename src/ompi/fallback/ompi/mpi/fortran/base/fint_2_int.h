/*
 * ompi/op/op.h includes this header, which Open MPI does not install. The macro
 * is for an inline function that the component does not call.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#define OMPI_INT_2_FINT(_value) ((MPI_Fint)(_value))
