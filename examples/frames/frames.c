/*
 * A stream of frames between two processes, by UCP and without MPI. The
 * producer draws into a ring of buffers, and the consumer makes a digest of
 * each pixel. Both submit all their work at the start, and wait only for its
 * end.
 *
 * The consumer sends a credit for each buffer that its GPU has finished with,
 * so the producer is never more than two rings ahead, its own and the
 * consumer's.
 *
 *   vkrdma-run vkrdma-frames [FRAMES]
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../common/gpu.h"
#include "link.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <vkrdma_ucp.h>

#include "frames.comp.h"

#define WIDTH  640
#define HEIGHT 360
#define BYTES  (sizeof(uint32_t) * WIDTH * HEIGHT)
#define RING   4

enum {
    TAG_CREDIT,
    TAG_FRAME
};

typedef struct {
    VkBuffer buffer;
    void *address;
    gpu_kernel_t kernel;
    gpu_job_t job;
} slot_t;

static int is_producer;
static gpu_t gpu;
static slot_t ring[RING];
static VkBuffer state;
static void *state_address;
static uint32_t pixels[HEIGHT][WIDTH];

/* Frame N raises "computed" to RING + N + 1, so that the first ring waits for
 * nothing, and "moved" to N + 1. */
static VkSemaphore computed, moved;

static void create_buffer(VkBuffer *buffer_p, void **address_p)
{
    vkrdma_vk_buffer_params_t params =
            {.size = BYTES, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};

    RDMA_CHECK(vkrdma_vk_buffer_create(gpu.rdma, &params, buffer_p, address_p));
}

static void open_slot(slot_t *slot)
{
    uint32_t constants[] = {WIDTH, is_producer};

    create_buffer(&slot->buffer, &slot->address);
    slot->kernel = gpu_kernel_create(&gpu, frames_comp, sizeof(frames_comp),
                                     (VkBuffer[]){slot->buffer, state}, 2);
    slot->job    = gpu_job_create(&gpu, &gpu.main);
    gpu_job_record(&slot->job);
    gpu_acquire(&slot->job, state);
    gpu_acquire(&slot->job, slot->buffer);
    gpu_dispatch(&slot->job, &slot->kernel, constants, sizeof(constants),
                 WIDTH / 64, HEIGHT);
    gpu_release(&slot->job, slot->buffer);
    gpu_release(&slot->job, state);
    gpu_job_end(&slot->job);
}

static void record_producer(vkrdma_sequence_h steps, const link_t *link, int i)
{
    RDMA_CHECK(vkrdma_sequence_start_recv(steps, link->worker, link->ep, NULL,
                                          0, TAG_CREDIT, UINT64_MAX));
    RDMA_CHECK(vkrdma_sequence_wait_semaphore(steps, gpu.rdma, computed,
                                              RING + i + 1, RING));
    RDMA_CHECK(vkrdma_sequence_wait_operations(steps));
    RDMA_CHECK(vkrdma_sequence_start_send(steps, link->worker, link->ep,
                                          ring[i].address, BYTES, TAG_FRAME));
    RDMA_CHECK(vkrdma_sequence_signal_semaphore(steps, gpu.rdma, moved, i + 1,
                                                RING));
}

static void record_consumer(vkrdma_sequence_h steps, const link_t *link, int i)
{
    RDMA_CHECK(vkrdma_sequence_wait_semaphore(steps, gpu.rdma, computed, i + 1,
                                              RING));
    RDMA_CHECK(vkrdma_sequence_start_recv(steps, link->worker, link->ep,
                                          ring[i].address, BYTES, TAG_FRAME,
                                          UINT64_MAX));
    RDMA_CHECK(vkrdma_sequence_start_send(steps, link->worker, link->ep, NULL,
                                          0, TAG_CREDIT));
    RDMA_CHECK(vkrdma_sequence_signal_semaphore(steps, gpu.rdma, moved, i + 1,
                                                RING));
}

/* The list has one turn of the ring, and is run again for each further turn. */
static void stream(const link_t *link, long frames)
{
    VkSemaphoreSignalInfo start = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO,
                                   NULL, computed, RING};
    vkrdma_sequence_h steps;

    GPU_CHECK(vkSignalSemaphore(gpu.device, &start));
    RDMA_CHECK(vkrdma_sequence_create(&steps));
    for (int i = 0; i < RING; ++i) {
        (is_producer ? record_producer : record_consumer)(steps, link, i);
    }
    RDMA_CHECK(vkrdma_sequence_submit(steps, frames / RING));

    /* The producer waits until a buffer's last frame has left. */
    for (long frame = 0; frame < frames; ++frame) {
        long needs = frame + 1 - (is_producer ? RING : 0);

        gpu_job_run(&ring[frame % RING].job,
                    (gpu_point_t){moved, (needs > 0) ? needs : 0},
                    (gpu_point_t){computed, RING + frame + 1});
    }

    gpu_reach(&gpu, (gpu_point_t){computed, RING + frames});
    RDMA_CHECK(vkrdma_sequence_synchronize(steps, INFINITY));
    vkrdma_sequence_destroy(steps);
}

static long check(long frames)
{
    long wrong = 0;

    RDMA_CHECK(vkrdma_memcpy(pixels, state_address, BYTES));
    for (uint32_t y = 0; y < HEIGHT; ++y) {
        uint32_t digests[WIDTH] = {0};

        for (uint32_t frame = 0; frame < frames; ++frame) {
            for (uint32_t x = 0; x < WIDTH; ++x) {
                digests[x] = digests[x] * 31 + (((x + frame) & 255) |
                                                ((y + 2 * frame) & 255) << 8 |
                                                ((x ^ y ^ frame) & 255) << 16 |
                                                frame >> 8 << 24);
            }
        }
        wrong += memcmp(digests, pixels[y], sizeof(digests)) != 0;
    }

    printf("check:  %s, %ld of %d rows differ from the CPU's\n",
           wrong ? "FAILED" : "passed", wrong, HEIGHT);
    return wrong;
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void close_gpu(void)
{
    GPU_CHECK(vkQueueWaitIdle(gpu.main.queue));
    for (slot_t *slot = ring; slot < ring + RING; ++slot) {
        gpu_job_destroy(&slot->job);
        gpu_kernel_destroy(&gpu, &slot->kernel);
        RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu.rdma, slot->buffer));
    }
    RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu.rdma, state));
    vkDestroySemaphore(gpu.device, computed, NULL);
    vkDestroySemaphore(gpu.device, moved, NULL);
    gpu_close(&gpu);
}

static int run(int socket_fd, long frames)
{
    long wrong = 0;
    double seconds;
    link_t link;

    gpu_open(&gpu, 1);
    create_buffer(&state, &state_address);
    RDMA_CHECK(vkrdma_memcpy(state_address, pixels, BYTES));
    computed = gpu_timeline(&gpu);
    moved    = gpu_timeline(&gpu);
    for (int i = 0; i < RING; ++i) {
        open_slot(&ring[i]);
    }

    link    = link_open(socket_fd);
    seconds = now();
    stream(&link, frames);
    seconds = now() - seconds;
    link_close(&link);
    if (!is_producer) {
        printf("device: %s\ntime:   %.1f us a frame of %d by %d pixels\n",
               gpu.properties.deviceName, 1e6 * seconds / (double)frames, WIDTH,
               HEIGHT);
        wrong = check(frames);
    }

    close_gpu();
    return wrong != 0;
}

int main(int argc, char **argv)
{
    char *end   = "";
    long frames = (argc > 1) ? strtol(argv[1], &end, 10) : 400;
    int sockets[2], failed, status = 0;
    pid_t child;

    if ((argc > 2) || (*end != '\0') || (frames < RING) ||
        (frames % RING != 0) || (frames > 65536)) {
        errx(2, "usage: frames [FRAMES], a multiple of %d up to 65536", RING);
    }

    /* Fork first: a child cannot use a GPU that its parent has opened. */
    if ((socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0) ||
        ((child = fork()) < 0)) {
        err(EXIT_FAILURE, "cannot start the producer");
    }

    is_producer = (child == 0);
    close(sockets[!is_producer]);
    failed = run(sockets[is_producer], frames);
    if (!is_producer) {
        waitpid(child, &status, 0);
    }
    return (failed || (status != 0)) ? EXIT_FAILURE : EXIT_SUCCESS;
}
