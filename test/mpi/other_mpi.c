/*
 * Preloaded, this makes Open MPI look like a release of another series.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <mpi.h>
#include <stdio.h>

int PMPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "Open MPI v6.0.0, package: test");
    return MPI_SUCCESS;
}
