/*
 * What the MPI tests share: TAP output for a whole job, and buffers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JOB_MESSAGES_MAX 4 /* For one case, from one rank */

/* Call the CUDA driver, which the tests do not link. */
#define JOB_CUDA(_name, _params, ...) \
    (((int(*) _params)dlsym(job_cuda, #_name))(__VA_ARGS__) == 0)

int job_rank, job_size;

static char **job_arguments;
static void *job_cuda, *job_cuda_context;
static atomic_int job_failures;
static int job_cases, job_failed_cases;

const char *job_option(const char *prefix)
{
    for (char **argument = job_arguments; *argument != NULL; argument++) {
        if (strncmp(*argument, prefix, strlen(prefix)) == 0) {
            return *argument + strlen(prefix);
        }
    }
    return NULL;
}

int job_wants(const char *name)
{
    const char *only = job_option("--only=");

    return (only == NULL) || (fnmatch(only, name, FNM_EXTMATCH) == 0);
}

void job_run(const test_case_t *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (job_wants(cases[i].name)) {
            cases[i].run();
            job_report("%s", cases[i].name);
        }
    }
}

static int job_open_cuda(void)
{
    job_cuda = dlopen("libcuda.so.1", RTLD_NOW);
    return (job_cuda != NULL) && JOB_CUDA(cuInit, (unsigned), 0) &&
           JOB_CUDA(cuDevicePrimaryCtxRetain, (void **, int), &job_cuda_context,
                    0) &&
           JOB_CUDA(cuCtxSetCurrent, (void *), job_cuda_context);
}

void job_init(int argc, char **argv, int thread_level)
{
    int cuda, late, skip, provided;

    job_arguments = argv + 1;
    cuda          = job_option("--cuda") != NULL;
    late          = job_option("--late") != NULL;
    skip          = cuda && !late && !job_open_cuda();
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init_thread(&argc, &argv, thread_level, &provided);
    job_require(provided >= thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &job_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job_size);
    if (late) {
        MPI_Bcast(&provided, 1, MPI_INT, 0, MPI_COMM_WORLD);
        skip = cuda && !job_open_cuda();
    }
    if (skip) {
        if (job_rank == 0) {
            puts("1..0 # SKIP no CUDA device");
        }
        MPI_Finalize();
        exit(EXIT_SUCCESS);
    }
}

int job_finish(void)
{
    if (job_rank == 0) {
        printf("1..%d\n", job_cases);
    }
    MPI_Finalize();
    return (job_failed_cases > 0) ? EXIT_FAILURE : EXIT_SUCCESS;
}

void job_abort(const char *file, int line, const char *text)
{
    printf("Bail out! rank %d: %s:%d: false: %s\n", job_rank, file, line, text);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void job_fail(const char *format, ...)
{
    char message[512];
    va_list ap;

    if (job_failures++ < JOB_MESSAGES_MAX) {
        va_start(ap, format);
        vsnprintf(message, sizeof(message), format, ap);
        va_end(ap);
        printf("# rank %d: %s\n", job_rank, message);
    }
}

void job_report(const char *format, ...)
{
    int failures = atomic_exchange(&job_failures, 0);
    char name[256];
    va_list ap;

    MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    job_cases++;
    job_failed_cases += (failures > 0);
    if (job_rank == 0) {
        va_start(ap, format);
        vsnprintf(name, sizeof(name), format, ap);
        va_end(ap);
        printf("%s %d - %s\n", (failures > 0) ? "not ok" : "ok", job_cases,
               name);
    }
}

void *job_alloc(size_t size, int on_device)
{
    void *address = NULL;

    if (!on_device) {
        address = malloc(size + 1);
    } else if (job_cuda == NULL) {
        job_require(vkrdma_alloc(size, &address) == UCS_OK);
    } else {
        job_require(JOB_CUDA(cuCtxSetCurrent, (void *), job_cuda_context));
        job_require(JOB_CUDA(cuMemAlloc_v2, (void **, size_t), &address, size));
    }
    job_require(address != NULL);
    return address;
}

void job_free(void *address, int on_device)
{
    if (!on_device) {
        free(address);
    } else if (job_cuda == NULL) {
        job_require(vkrdma_free(address) == UCS_OK);
    } else {
        job_require(JOB_CUDA(cuMemFree_v2, (void *), address));
    }
}

void job_fill(void *address, size_t length, uint64_t seed)
{
    void *data = job_alloc(length, 0);

    test_pattern(data, length, seed);
    job_require(vkrdma_memcpy(address, data, length) == UCS_OK);
    free(data);
}

int job_expect(const void *address, const void *expected, size_t length)
{
    uint8_t *data = job_alloc(length, 0);
    size_t offset = 0;
    int equal;

    job_require(vkrdma_memcpy(data, address, length) == UCS_OK);
    equal = (memcmp(data, expected, length) == 0);
    if (!equal) {
        while (data[offset] == ((const uint8_t *)expected)[offset]) {
            offset++;
        }
        job_fail("byte %zu of %zu is 0x%02x, not 0x%02x", offset, length,
                 data[offset], ((const uint8_t *)expected)[offset]);
    }
    free(data);
    return equal;
}

int job_verify(const void *address, size_t length, uint64_t seed)
{
    void *expected = job_alloc(length, 0);
    int equal;

    test_pattern(expected, length, seed);
    equal = job_expect(address, expected, length);
    free(expected);
    return equal;
}

uint64_t job_counter(vkrdma_counter_t counter)
{
    uint64_t bytes;

    job_require(vkrdma_counter_read(counter, NULL, &bytes) == UCS_OK);
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    return bytes;
}
