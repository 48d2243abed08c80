/*
 * Finding the file of a program that is about to be started.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PRELOAD_PROGRAM_H_
#define VKRDMA_PRELOAD_PROGRAM_H_

/* The executable file that a shell would run, for the caller to free; NULL if
 * there is none. For a child of MPI_Comm_spawn, "workdir" is where it starts:
 * Open MPI looks there after PATH. Otherwise it is NULL. */
char *program_find(const char *name, const char *workdir);

#endif
