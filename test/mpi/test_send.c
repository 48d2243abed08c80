/*
 * MPI_Send and MPI_Recv between two ranks: every byte arrives, no other
 * changes, and the route is the expected one (--staged: through the host).
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <ucm/api/ucm.h>

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#define LENGTH_MAX (64 * TEST_MIB)

/* From this size, UCP must find the zero-copy route the cheaper one. */
#define ZERO_COPY_MIN TEST_MIB

static const size_t lengths[] = {0,
                                 1,
                                 7,
                                 64,
                                 1001,
                                 4 * TEST_KIB,
                                 8 * TEST_KIB + 1,
                                 64 * TEST_KIB - 1,
                                 300 * TEST_KIB + 3,
                                 TEST_MIB,
                                 16 * TEST_MIB + 5,
                                 LENGTH_MAX};

static void
check_route(size_t length, int both_on_device, uint64_t peer, uint64_t staged)
{
    if (job_option("--staged") != NULL) {
        job_check(peer == 0);
        job_check(staged >= length);
    } else if (both_on_device && (length >= ZERO_COPY_MIN)) {
        job_check(peer == length);
        job_check(staged == 0);
    } else {
        job_check(peer + staged >= length);
    }
}

static void send_one(char *buffer, size_t length, int both_on_device)
{
    static uint64_t seed;
    char *data = buffer + TEST_GUARD + ((job_rank == 0) ? 1 : 3);
    uint64_t peer, staged;
    MPI_Status status;
    int count;

    seed += 4;
    job_fill(data - TEST_GUARD, TEST_GUARD, seed + 2);
    job_fill(data, length, seed + job_rank);
    job_fill(data + length, TEST_GUARD, seed + 3);

    staged = job_counter(VKRDMA_COUNTER_STAGED);
    peer   = job_counter(VKRDMA_COUNTER_PEER);
    if (job_rank == 0) {
        MPI_Send(data, (int)length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(data, (int)length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        job_check(count == (int)length);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    peer   = job_counter(VKRDMA_COUNTER_PEER) - peer;
    staged = job_counter(VKRDMA_COUNTER_STAGED) - staged;

    job_verify(data - TEST_GUARD, TEST_GUARD, seed + 2);
    job_verify(data, length, seed);
    job_verify(data + length, TEST_GUARD, seed + 3);
    check_route(length, both_on_device, peer, staged);
}

static void *map_pages(void *address, size_t size)
{
    void *pages = mmap(address, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS |
                               ((address != NULL) ? MAP_FIXED : 0),
                       -1, 0);

    job_require(pages != MAP_FAILED);
    return pages;
}

static volatile int target_reported;

static void
note_unmapped(ucm_event_type_t type, ucm_event_t *event, void *target)
{
    target_reported |= (event->vm_unmapped.address == target);
}

/* Lavapipe's pins follow the address, so there only the event shows a miss. */
static void move_pages_to(void *target, size_t size)
{
    Dl_info owner;

    job_require(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, note_unmapped,
                                      target) == UCS_OK);
    job_require(mremap(map_pages(NULL, size), size, size,
                       MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, note_unmapped, target);
#ifdef OPEN_MPI /* UCX's own hook reports those pages as mapped */
    job_check(target_reported);
#endif

    /* Open MPI must have found libc's function to patch, and not ours */
    job_require(dladdr(dlsym(RTLD_DEFAULT, "mremap"), &owner));
    job_check(strstr(owner.dli_fname, "vkrdma_mpi") == NULL);
}

/* The GPU writes a large host buffer in place, and must not keep its old pages.
 * Open MPI's hooks, not UCX's, report their end. */
static void receive_into_new_pages(void)
{
    const size_t size = 2 * TEST_MIB;
    char *buffer = (job_rank == 0) ? job_alloc(size, 1) : map_pages(NULL, size);

    for (int way = 0; way < 4; way++) {
        if ((job_rank == 1) && (way == 1)) {
            job_require(munmap(buffer, size) == 0);
            map_pages(buffer, size);
        } else if ((job_rank == 1) && (way == 2)) {
            map_pages(buffer, size);
        } else if ((job_rank == 1) && (way == 3)) {
            job_require(madvise(buffer, size, MADV_DONTNEED) == 0);
        }

        send_one(buffer, TEST_MIB, 0);
    }

    job_report("a host buffer whose pages are replaced");
    if ((dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world") != NULL) &&
        (dlsym(RTLD_DEFAULT, "vkrdma_mpi_attach") == NULL)) {
        job_report("and by mremap # SKIP libvkrdma_mpi was not built");
    } else {
        if (job_rank == 1) {
            move_pages_to(buffer, size);
        }
        send_one(buffer, TEST_MIB, 0);
        job_report("and by mremap");
    }

    if (job_rank == 0) {
        job_free(buffer, 1);
    }
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"host", "device"};
    int on_device;
    char *buffer;

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);

    /* A bit for each rank whose buffer is on the device */
    for (int ranks = 3; ranks > 0; ranks--) {
        on_device = (ranks >> job_rank) & 1;
        buffer    = job_alloc(LENGTH_MAX + 3 * (size_t)TEST_GUARD, on_device);
        for (size_t i = 0; i < TEST_COUNT(lengths); i++) {
            send_one(buffer, lengths[i], ranks == 3);
            job_report("%zu bytes, %s to %s", lengths[i], names[ranks & 1],
                       names[ranks >> 1]);
        }
        job_free(buffer, on_device);
    }

    receive_into_new_pages();
    return job_finish();
}
