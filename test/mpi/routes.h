/*
 * For test_calls --routes: the calls that the manual lists as zero-copy, and
 * the counters' evidence that they were.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_MPI_ROUTES_H_
#define TEST_MPI_ROUTES_H_

#include "trial.h"

/* The shortest block that must be zero-copy */
#define ROUTES_BYTES ((int)(256 * TEST_KIB))

/* The variants of a row that must be zero-copy, if any. */
unsigned routes_variants(const row_t *row, form_t form);

/* Around a run of such a row. The second is collective, and fails the case. */
void routes_begin(void);
void routes_end(const row_t *row, const trial_t *t, const char *place);

/* Leave a copy that the test itself has made out of the count. */
void routes_excuse(void (*copy)(trial_t *t), trial_t *t);

#endif
