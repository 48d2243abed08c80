/*
 * The edges of the wrappers, on two ranks: refusals, unusual requests, and the
 * routes that datatypes take. With --no-ucx, the job must run on another pml.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/node.h"
#include "objects.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE   (8 * TEST_MIB)
#define BLOCK  4096
#define BLOCKS 1024
#define WORLD  MPI_COMM_WORLD

/* The call must give an error of this class, whose text names it and a cause */
#define REFUSED(_class, _cause, _name, ...) \
    refused(MPI_##_name(__VA_ARGS__), _class, "MPI_" #_name ":", _cause)

static char *device, *host;
static MPI_Datatype halo; /* Every other block */

static unsigned get_count; /* That Open MPI has asked of UCX */

ucs_status_t ucp_get_nbi(ucp_ep_h ep, void *buffer, size_t length,
                         uint64_t remote_addr, ucp_rkey_h rkey)
{
    __typeof__(ucp_get_nbi) *real = dlsym(RTLD_NEXT, "ucp_get_nbi");

    job_require(real != NULL);
    get_count++;
    return real(ep, buffer, length, remote_addr, rkey);
}

static void refused(int code, int expected, const char *name, const char *cause)
{
    char text[MPI_MAX_ERROR_STRING];
    int length, error_class;

    MPI_Error_class(code, &error_class);
    MPI_Error_string(code, text, &length);
    if ((error_class != expected) ||
        ((cause != NULL) && (!strstr(text, name) || !strstr(text, cause)))) {
        job_fail("%s class %d, not %d: %s", name, error_class, expected, text);
    }
}

/* The first "blocks" blocks of the halo are the sender's, and no other byte. */
static void expect_halo(size_t bytes)
{
    char *sent = job_alloc(SIZE, 0);

    test_pattern(sent, SIZE, 10);
    test_pattern(host, SIZE, 11);
    for (size_t done = 0; done < bytes; done += BLOCK) {
        memcpy(host + (2 * done), sent + (2 * done),
               (bytes - done < BLOCK) ? (bytes - done) : BLOCK);
    }
    job_expect(device, host, SIZE);
    job_free(sent, 0);
}

static void a_range_past_the_end_is_refused(void)
{
    char *tail        = device + SIZE - 8;
    const char *cause = "past the end";
    MPI_Request request;
    int position = 0;
    MPI_Win win;

    REFUSED(MPI_ERR_BUFFER, cause, Send, tail, 3, MPI_INT, !job_rank, 0, WORLD);
    REFUSED(MPI_ERR_BUFFER, cause, Irecv, device + BLOCK + 1, 1, halo,
            !job_rank, 0, WORLD, &request);
    REFUSED(MPI_ERR_BUFFER, cause, Send, device, INT_MAX, halo, !job_rank, 0,
            WORLD);
    REFUSED(MPI_ERR_BUFFER, cause, Allreduce, host, tail, 3, MPI_INT, MPI_SUM,
            WORLD);
    REFUSED(MPI_ERR_BUFFER, cause, Allgather, host, 2, MPI_INT, tail, 2,
            MPI_INT, WORLD);
    REFUSED(MPI_ERR_BUFFER, cause, Pack, host, 3, MPI_INT, tail, 12, &position,
            WORLD);
    REFUSED(MPI_ERR_BUFFER, cause, Psend_init, device, INT_MAX,
            (MPI_Count)1 << 60, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    REFUSED(MPI_ERR_BUFFER, cause, Win_create, tail, 9, 1, MPI_INFO_NULL, WORLD,
            &win);

    MPI_Win_create(host, SIZE, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_BUFFER, cause, Get, tail, 3, MPI_INT, 0, 0, 3, MPI_INT,
            win);
    MPI_Win_free(&win);
    job_verify(device, SIZE, 10 + job_rank);
}

static void freed_memory_is_refused(void)
{
    MPI_Request request, parts[2];
    char *freed;

    job_require(vkrdma_alloc(SIZE, (void **)&freed) == UCS_OK);
    MPI_Allreduce_init(freed, host, 4, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL,
                       &request);
    MPI_Psend_init(freed, 2, 4, MPI_INT, !job_rank, 0, WORLD, MPI_INFO_NULL,
                   &parts[0]);
    MPI_Precv_init(freed + 64, 2, 4, MPI_INT, !job_rank, 0, WORLD,
                   MPI_INFO_NULL, &parts[1]);
    MPI_Startall(2, parts);
    MPI_Pready_range(0, 1, parts[0]);
    MPI_Waitall(2, parts,
                MPI_STATUSES_IGNORE); /* NOLINT(*MPI-Checker): persistent */

    job_require(vkrdma_free(freed) == UCS_OK);
    refused(MPI_Start(&request), MPI_ERR_BUFFER, "MPI_Allreduce_init", "freed");
    refused(MPI_Start(&parts[0]), MPI_ERR_BUFFER, "MPI_Psend_init", "freed");
    refused(MPI_Start(&parts[1]), MPI_ERR_BUFFER, "MPI_Precv_init", "freed");
    MPI_Request_free(&request);
    MPI_Request_free(&parts[0]);
    MPI_Request_free(&parts[1]);
    REFUSED(MPI_ERR_BUFFER, "freed", Bcast, freed, 1, MPI_INT, 0, WORLD);
}

static void unsupported_buffers_are_refused(void)
{
    MPI_Info info;
    MPI_Win win;

    REFUSED(MPI_ERR_BUFFER, "host memory", Buffer_attach, device, BLOCK);

    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    REFUSED(MPI_ERR_BUFFER, "intrinsic", Win_create, device, SIZE, 1, info,
            WORLD, &win);
    MPI_Win_create_dynamic(info, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_BUFFER, "intrinsic", Win_attach, win, device, SIZE);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

static void bad_arguments_keep_their_errors(void)
{
    MPI_Datatype uncommitted;
    int position = 0;

    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
    REFUSED(MPI_ERR_TYPE, NULL, Send, device, 1, uncommitted, 0, 0, WORLD);
    REFUSED(MPI_ERR_TYPE, NULL, Send, device, 1, MPI_DATATYPE_NULL, 0, 0,
            WORLD);
    REFUSED(MPI_ERR_COUNT, NULL, Send, device, -1, halo, 0, 0, WORLD);
    REFUSED(MPI_ERR_RANK, NULL, Send, device, 1, halo, 2, 0, WORLD);
    REFUSED(MPI_ERR_COMM, NULL, Gather, device, 1, halo, device, 1, halo, 0,
            MPI_COMM_NULL);
    REFUSED(MPI_ERR_OP, NULL, Allreduce, host, device, 1, MPI_INT, MPI_OP_NULL,
            WORLD);
    REFUSED(MPI_ERR_TRUNCATE, NULL, Pack, host, 4, MPI_INT, device, 8,
            &position, WORLD);
    MPI_Type_free(&uncommitted);
    job_verify(device, SIZE, 10 + job_rank);
}

static void a_halo_crosses_from_device_to_device(void)
{
    uint64_t staged = job_counter(VKRDMA_COUNTER_STAGED);
    uint64_t peer   = job_counter(VKRDMA_COUNTER_PEER);

    if (job_rank == 0) {
        MPI_Send(device, 1, halo, 1, 0, WORLD);
    } else {
        MPI_Recv(device, 1, halo, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_halo(SIZE / 2);
    }
    MPI_Barrier(WORLD);
    peer   = job_counter(VKRDMA_COUNTER_PEER) - peer;
    staged = job_counter(VKRDMA_COUNTER_STAGED) - staged;
    if (job_option("--cuda") == NULL) { /* Which is packed on the host */
        job_check(peer == SIZE / 2);
        job_check(staged == 0);
    }
}

static void a_contiguous_collective_is_zero_copy(void)
{
    uint64_t peer = job_counter(VKRDMA_COUNTER_PEER);
    int is_stock  = (job_option("--cuda") != NULL) && test_beside_stock();

    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, device, SIZE / 2,
                  MPI_BYTE, WORLD);
    MPI_Barrier(WORLD);
    job_check(job_counter(VKRDMA_COUNTER_PEER) - peer == (is_stock ? 0 : SIZE));
    job_verify(device, SIZE / 2, 10);
}

/* Open MPI copies it in pieces of 64 KiB, and the last begins within a row. */
static void a_ranks_own_rows_are_copied_whole(void)
{
    const int row = 80000, zero = 0;
    MPI_Datatype block, spaced;

    MPI_Type_contiguous(row, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, row + 16, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Alltoallw(device, (int[]){2}, &zero, &spaced, device + (SIZE / 2),
                  (int[]){2 * row}, &zero, (MPI_Datatype[]){MPI_BYTE},
                  MPI_COMM_SELF);
    MPI_Type_free(&spaced);
    MPI_Type_free(&block);

    test_pattern(host, SIZE, 10 + job_rank);
    memcpy(host + (SIZE / 2), host, row);
    memcpy(host + (SIZE / 2) + row, host + row + 16, row);
    job_expect(device, host, SIZE);
}

static void a_short_message_ends_within_a_block(void)
{
    const int bytes = (3 * BLOCK) + 5;
    int position    = 0, count;
    MPI_Status status;

    if (job_rank == 0) {
        MPI_Pack(device, 1, halo, host, SIZE, &position, WORLD);
        MPI_Send(host, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv(device, 1, halo, 0, 0, WORLD, &status);
        MPI_Get_elements(&status, halo, &count);
        job_check(count == bytes);
        expect_halo(bytes);
    }
}

/* A receive for half of the halo gets nothing, not even its scratch. */
static void a_long_message_is_truncated(void)
{
    MPI_Request request;
    MPI_Datatype half;

    if (job_rank == 0) {
        MPI_Send(device, 1, halo, 1, 0, WORLD);
        return;
    }

    MPI_Type_vector(BLOCKS / 2, BLOCK, 2 * BLOCK, MPI_BYTE, &half);
    MPI_Type_commit(&half);
    MPI_Irecv(device, 1, half, 0, 0, WORLD, &request);
    REFUSED(MPI_ERR_TRUNCATE, NULL, Wait, &request, MPI_STATUS_IGNORE);
    MPI_Type_free(&half);
    test_pattern(host, SIZE, 11);
    job_expect(device, host, SIZE);
}

static void a_receive_without_data_writes_nothing(void)
{
    MPI_Request request;
    MPI_Status status;
    int flag;

    MPI_Recv(device, 1, halo, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(device, 1, halo, !job_rank, 0, WORLD, &request);
    MPI_Test(&request, &flag, &status);
    job_check(!flag);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    job_check(flag);
    job_verify(device, SIZE, 10 + job_rank);
}

/* The second send must not take the scratch memory of the first. */
static void a_freed_send_still_arrives(void)
{
    MPI_Request request;

    if (job_rank == 0) {
        MPI_Isend(device, 1, halo, 1, 1, WORLD, &request);
        MPI_Request_free(&request);
        job_check(request == MPI_REQUEST_NULL);
        MPI_Send(device + BLOCK, 1, halo, 1, 2, WORLD);
    } else {
        MPI_Recv(host, SIZE, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(device, 1, halo, 0, 1, WORLD, MPI_STATUS_IGNORE);
        expect_halo(SIZE / 2);
    }
}

static void get_status_shows_the_data(void)
{
    MPI_Request request;
    int done = 0;

    if (job_rank == 0) {
        MPI_Send(device, 1, halo, 1, 0, WORLD);
        return;
    }

    MPI_Irecv(device, 1, halo, 0, 0, WORLD, &request);
    while (!done) {
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    }
    expect_halo(SIZE / 2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* A header on the host and a payload on the device, by two kinds of call. The
 * stack is too far away: under TSan the collective finds no such address space.
 */
static void one_type_spans_host_and_device(void)
{
    int *header = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Aint addresses[2];
    MPI_Datatype both;

    job_require(header != MAP_FAILED);
    *header = job_rank + 5;
    MPI_Get_address(header, &addresses[0]);
    MPI_Get_address(device, &addresses[1]);
    MPI_Type_create_hindexed(2, (int[]){sizeof(*header), BLOCK}, addresses,
                             MPI_BYTE, &both);
    MPI_Type_commit(&both);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, both, !job_rank, 0, !job_rank, 0, WORLD,
                         MPI_STATUS_IGNORE);
    job_check(*header == !job_rank + 5);
    job_verify(device, BLOCK, 10 + !job_rank);
    job_require(MPI_Bcast(MPI_BOTTOM, 1, both, 0, WORLD) == MPI_SUCCESS);
    job_check(*header == 6);
    job_verify(device, BLOCK, 11);
    MPI_Type_free(&both);
    munmap(header, BLOCK);
}

/* Add to the other rank's counter, and swap it. Returns the gets that took. */
static unsigned run_atomics(void *base)
{
    int one = 1, five = 5, value = 0, old[2];
    unsigned before = get_count;
    MPI_Win win;

    job_require(vkrdma_memcpy(base, &value, sizeof(value)) == UCS_OK);
    MPI_Win_create(base, BLOCK, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Fetch_and_op(&one, &old[0], MPI_INT, !job_rank, 0, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Compare_and_swap(&five, &one, &old[1], MPI_INT, !job_rank, 0, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);

    job_require(vkrdma_memcpy(&value, base, sizeof(value)) == UCS_OK);
    job_check((old[0] == 0) && (old[1] == 1) && (value == 5));
    return get_count - before;
}

static void only_a_window_with_gpu_memory_loses_the_atomics(void)
{
    job_check(run_atomics(host) == 0);
    job_check(run_atomics((job_rank == 0) ? device : host) > 0);
    job_check(run_atomics(host) == 0);
}

/* There MPI_Get_accumulate is one of UCX's atomics, which writes the result. */
static void an_intrinsic_window_fetches_into_gpu_memory(void)
{
    int counter = 7, one = 1;
    MPI_Info info;
    MPI_Win win;

    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    MPI_Win_create(&counter, sizeof(counter), 1, info, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(&one, 1, MPI_INT, device, 1, MPI_INT, !job_rank, 0, 1,
                       MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
    job_expect(device, &(int){7}, sizeof(int));
    job_check(counter == 8);
}

static void one_refused_rank_fails_the_window_on_all(void)
{
    MPI_Win win;

    REFUSED(MPI_ERR_BUFFER, (job_rank == 0) ? "past the end" : "another rank",
            Win_create, (job_rank == 0) ? device : host, SIZE + !job_rank, 1,
            MPI_INFO_NULL, WORLD, &win);
    REFUSED(MPI_ERR_COMM, NULL, Win_create, host, SIZE, 1, MPI_INFO_NULL,
            MPI_COMM_NULL, &win);
}

/* Before any case has filled it, and so has shown it to the library. */
static void the_first_gpu_buffer_is_noticed(void)
{
    MPI_Allreduce(&(int){1}, device, 1, MPI_INT, MPI_SUM, WORLD);
    job_expect(device, &job_size, sizeof(job_size));
    job_report("%s", __func__);
}

static void another_pml_takes_only_host_buffers(void)
{
    REFUSED(MPI_ERR_BUFFER, "OMPI_MCA_pml=ucx", Allgather, device + (SIZE / 2),
            SIZE / 4, MPI_BYTE, device, SIZE / 4, MPI_BYTE, WORLD);
    job_fill(host, SIZE, job_rank);
    job_check(MPI_Bcast(host, SIZE, MPI_BYTE, 1, WORLD) == MPI_SUCCESS);
    job_verify(host, SIZE, 1);
    job_report("%s", __func__);
}

static void run_cases(void)
{
    static const test_case_t cases[] = {
            TEST_CASE(a_range_past_the_end_is_refused),
            TEST_CASE(freed_memory_is_refused),
            TEST_CASE(unsupported_buffers_are_refused),
            TEST_CASE(bad_arguments_keep_their_errors),
            TEST_CASE(a_halo_crosses_from_device_to_device),
            TEST_CASE(a_contiguous_collective_is_zero_copy),
            TEST_CASE(a_ranks_own_rows_are_copied_whole),
            TEST_CASE(a_short_message_ends_within_a_block),
            TEST_CASE(a_long_message_is_truncated),
            TEST_CASE(a_receive_without_data_writes_nothing),
            TEST_CASE(a_freed_send_still_arrives),
            TEST_CASE(get_status_shows_the_data),
            TEST_CASE(one_type_spans_host_and_device),
            TEST_CASE(only_a_window_with_gpu_memory_loses_the_atomics),
            TEST_CASE(an_intrinsic_window_fetches_into_gpu_memory),
            TEST_CASE(one_refused_rank_fails_the_window_on_all)};

    the_first_gpu_buffer_is_noticed();
    for (size_t i = 0; i < TEST_COUNT(cases); i++) {
        if (!job_wants(cases[i].name)) {
            continue;
        }

        job_fill(device, SIZE, 10 + job_rank);
        cases[i].run();
        job_report("%s", cases[i].name);
    }
}

int main(int argc, char **argv)
{
    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_BYTE, &halo);
    MPI_Type_commit(&halo);
    device = job_alloc(SIZE, 1);
    host   = job_alloc(SIZE, 0);

    if (job_option("--no-ucx") != NULL) {
        another_pml_takes_only_host_buffers();
    } else {
        run_cases();
    }

    job_free(device, 1);
    job_free(host, 0);
    MPI_Type_free(&halo);
    return job_finish();
}
