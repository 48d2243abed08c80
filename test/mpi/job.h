/*
 * What the MPI tests share: TAP output for a whole job, and buffers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_MPI_JOB_H_
#define TEST_MPI_JOB_H_

#include "common/buffer.h"

#include <mpi.h>
#include <vkrdma.h>

/* End the job unless something that the test stands on is true. */
#define job_require(_condition) \
    ((_condition) ? (void)0 : job_abort(__FILE__, __LINE__, #_condition))

/* Fail the current case unless this is true, and go on. */
#define job_check(_condition) \
    ((_condition) ? \
             (void)0 : \
             job_fail("%s:%d: false: %s", __FILE__, __LINE__, #_condition))

extern int job_rank, job_size;

/* Start MPI. With --cuda among the arguments, device buffers come from
 * cuMemAlloc, and the test is skipped if there is no such device. With --late,
 * MPI moves a host buffer before the process has touched a GPU. */
void job_init(int argc, char **argv, int thread_level);

/* The rest of the first argument that starts with this text, or NULL. */
const char *job_option(const char *prefix);

/* Whether a case is to run: all do, unless --only=PATTERN names some. */
int job_wants(const char *name);

/* Run and report each case that is wanted. */
void job_run(const test_case_t *cases, size_t count);

/* Print the plan, end MPI and return the exit status. */
int job_finish(void);

_Noreturn void job_abort(const char *file, int line, const char *text);

/* Fail the current case, from any thread. */
TEST_PRINTF(1) void job_fail(const char *format, ...);

/* Collective: end a case, which passes if no rank has failed it. */
TEST_PRINTF(1) void job_report(const char *format, ...);

void *job_alloc(size_t size, int on_device);
void job_free(void *address, int on_device);

/* Write test_pattern() into a buffer of either kind. */
void job_fill(void *address, size_t length, uint64_t seed);

/* Fail the current case unless a buffer of either kind holds these bytes. */
int job_expect(const void *address, const void *expected, size_t length);

/* job_expect() for test_pattern(). */
int job_verify(const void *address, size_t length, uint64_t seed);

/* Collective: the bytes that all ranks together have counted. */
uint64_t job_counter(vkrdma_counter_t counter);

#endif
