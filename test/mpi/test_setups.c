/*
 * Jobs of two ranks that are not set up as vkrdma-run would have them, or that
 * must end early. Each case has its own command line in test_setups.sh, and is
 * named by --only.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/node.h"
#include "base/job.h"
#include "doubles/faults/faults.h"
#include "objects.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE  TEST_MIB
#define WORLD MPI_COMM_WORLD

static char *device, *host;

static void expect_refusal(int code, const char *cause)
{
    char text[MPI_MAX_ERROR_STRING];
    int length, error_class;

    MPI_Error_class(code, &error_class);
    MPI_Error_string(code, text, &length);
    if ((error_class != MPI_ERR_BUFFER) || (strstr(text, cause) == NULL)) {
        job_fail("class %d: %s", error_class, text);
    }
}

/* Both ranks count at rank 1, by the atomics or without them. */
static void count_in_window(void *base)
{
    int one = 1, old;
    MPI_Win win;

    job_require(vkrdma_memcpy(base, &(int){0}, sizeof(int)) == UCS_OK);
    job_require(MPI_Win_create(base, SIZE, 1, MPI_INFO_NULL, WORLD, &win) ==
                MPI_SUCCESS);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < 50; i++) {
        MPI_Fetch_and_op(&one, &old, MPI_INT, 1, 0, MPI_SUM, win);
        MPI_Win_flush(1, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    job_expect(base, &(int){(job_rank == 1) ? 100 : 0}, sizeof(int));
}

/* Rank 1 has no wrappers. */
static void mixed(void)
{
    count_in_window(host);
    count_in_window((job_rank == 0) ? device : host);
    job_check(!vkrdma_job_has_plugin);
}

/* osc/sm takes a buffer from MPI_BOTTOM for the host's. */
static void put_and_get(__typeof__(MPI_Win_allocate) *allocate)
{
    MPI_Datatype type = objects_type_at(MPI_BYTE, device);
    char *exposed;
    MPI_Win win;

    job_require(allocate(SIZE, 1, MPI_INFO_NULL, WORLD, &exposed, &win) ==
                MPI_SUCCESS);
    job_fill(device, SIZE, job_rank);
    job_fill(exposed, SIZE, 2);
    MPI_Win_fence(0, win);
    MPI_Put(MPI_BOTTOM, SIZE, type, !job_rank, 0, SIZE, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    job_verify(exposed, SIZE, !job_rank);
    job_fill(exposed, SIZE, 4 + job_rank);
    MPI_Win_fence(0, win);
    MPI_Get(MPI_BOTTOM, SIZE, type, !job_rank, 0, SIZE, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    job_verify(device, SIZE, 4 + !job_rank);
    MPI_Win_free(&win);
    objects_free_type(&type);
}

/* One-sided calls do not go through UCX. */
static void other_osc(void)
{
    MPI_Win win;

    put_and_get(MPI_Win_allocate);
    put_and_get(MPI_Win_allocate_shared);
    expect_refusal(MPI_Win_create((job_rank == 0) ? device : host, SIZE, 1,
                                  MPI_INFO_NULL, WORLD, &win),
                   (job_rank == 0) ? "OMPI_MCA_osc=ucx" : "another rank");
}

static void gather_all(uint64_t peer_bytes)
{
    uint64_t before = job_counter(VKRDMA_COUNTER_PEER);
    char *both      = job_alloc(2 * SIZE, 1);

    job_fill(device, SIZE, job_rank);
    MPI_Allgather(device, SIZE, MPI_BYTE, both, SIZE, MPI_BYTE, WORLD);
    MPI_Barrier(WORLD);
    job_check(job_counter(VKRDMA_COUNTER_PEER) - before == peer_bytes);
    job_verify(both, SIZE, 0);
    job_verify(both + SIZE, SIZE, 1);
    job_free(both, 1);
}

static void zero_copy_collective(void)
{
    gather_all(2 * SIZE);
}

/* HCOLL needs a Mellanox NIC, so this stands in for its switch alone. */
static void hcoll(void)
{
    int (*add)(const char *, const char *, const char *, const char *,
               const char *, int, void *, int, int, int, int,
               void *) = dlsym(RTLD_DEFAULT, "mca_base_var_register");
    static int enable  = 1;

    job_require((add != NULL) && (add("ompi", "coll", "hcoll", "enable", "", 0,
                                      NULL, 0, 0, 0, 0, &enable) >= 0));
    gather_all(0);
}

/* The program's mistake, which must end it: no call could return the error. */
static void freed_request_and_buffer(void)
{
    char *buffer = job_alloc(SIZE, 1);
    MPI_Request request;
    MPI_Datatype type;

    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(buffer, 1, type, job_rank, 0, WORLD, &request);
    MPI_Request_free(&request);
    job_free(buffer, 1);
    MPI_Ssend(&(int[2]){1, 2}, 2, MPI_INT, job_rank, 0, WORLD);
    MPI_Type_free(&type);
}

static char *pinned_early;

static char *map_pages(void)
{
    char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    job_require(pages != MAP_FAILED);
    return pages;
}

/* Returns the bytes that went through a bounce buffer. */
static uint64_t copy_after_remap(void)
{
    char *pages = map_pages();
    uint64_t before;

    test_pattern(pages, SIZE, 7);
    job_require(mremap(pages, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED,
                       pinned_early) == pinned_early);
    before = job_counter(VKRDMA_COUNTER_BOUNCE);
    job_require(vkrdma_memcpy(device, pinned_early, SIZE) == UCS_OK);
    before = job_counter(VKRDMA_COUNTER_BOUNCE) - before;
    job_verify(device, SIZE, 7);
    return before;
}

/* Nothing reports mremap(). Lavapipe's pins follow the address, so there only
 * the route shows that the old pin was not used. */
static void unreported_remap(void)
{
    job_check(copy_after_remap() == 2 * SIZE);
}

static void reported_remap(void)
{
    job_check(copy_after_remap() == 0);
}

/* The module needs that for a rank on another node which connects first. */
static void all_ranks_vouched_for(void)
{
    job_check(vkrdma_job_has_plugin);
}

static void *lose_if_stalled(void *arg)
{
    faults_t *faults = arg;

    usleep(300000);
    faults->device_lost = faults->stalled;
    faults->stalled     = 0;
    return NULL;
}

/* Under the fault layer. Each rank loses its device with a get in flight, and
 * learns of that only when the fence has begun to flush. */
static void failed_get_in_a_fence(void)
{
    faults_t *faults = dlsym(dlopen(test_path("doubles/faults/fault_layer.so"),
                                    RTLD_NOW),
                             "faults");
    char *result     = job_alloc(SIZE, 1);
    pthread_t thread;
    MPI_Win win;

    MPI_Win_create(device, SIZE, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int lost = 0; lost <= 1; lost++) {
        MPI_Win_fence(0, win);
        faults->stalled = lost;
        job_require(pthread_create(&thread, NULL, lose_if_stalled, faults) ==
                    0);
        job_check(MPI_Get(result, SIZE, MPI_BYTE, !job_rank, 0, SIZE, MPI_BYTE,
                          win) == MPI_SUCCESS);
        job_check((MPI_Win_fence(0, win) != MPI_SUCCESS) == lost);
        pthread_join(thread, NULL);
    }

    job_check(MPI_Win_fence(0, win) == MPI_SUCCESS);
    MPI_Win_free(&win);
    job_free(result, 1);
}

/* As a sequence that is destroyed may leave one. No call can cancel it. */
static void collective_left_active(void)
{
    static MPI_Request request;
    static void *kept;

    kept = job_alloc(64 * SIZE, 1);
    MPI_Iallreduce(MPI_IN_PLACE, kept, 16 * SIZE, MPI_INT, MPI_SUM,
                   MPI_COMM_WORLD, &request);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {TEST_CASE(mixed),
                                        TEST_CASE(other_osc),
                                        TEST_CASE(zero_copy_collective),
                                        TEST_CASE(hcoll),
                                        TEST_CASE(freed_request_and_buffer),
                                        TEST_CASE(unreported_remap),
                                        TEST_CASE(reported_remap),
                                        TEST_CASE(all_ranks_vouched_for),
                                        TEST_CASE(failed_get_in_a_fence),
                                        TEST_CASE(collective_left_active)};

    /* Before Open MPI puts its memory hooks in the place of UCX's */
    device       = job_alloc(SIZE, 1);
    host         = job_alloc(SIZE, 0);
    pinned_early = map_pages();
    memset(pinned_early, 1, SIZE);
    job_require(vkrdma_memcpy(device, pinned_early, SIZE) == UCS_OK);

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require((job_size == 2) && (job_option("--only=") != NULL));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    job_run(cases, TEST_COUNT(cases));

    job_free(device, 1);
    job_free(host, 0);
    return job_finish();
}
