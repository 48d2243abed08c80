/*
 * What the MPI tests share, compiled here too.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/job.c" /* NOLINT(bugprone-suspicious-include) */
