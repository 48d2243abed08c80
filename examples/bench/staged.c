/*
 * The rival that a Vulkan program has without the plugin, written with care:
 * mapped and cached host buffers, the copy engine, polled fences, and a
 * pipeline in which the GPU's copies overlap UCX's.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#define STAGED_DEPTH 4

typedef struct {
    gpu_buffer_t host;
    gpu_job_t job;
    size_t length;
} staged_slot_t;

static staged_slot_t staged_ring[STAGED_DEPTH];

static void staged_open(void)
{
    const gpu_t *gpu = vulkan_gpu();
    unsigned i;

    for (i = 0; i < STAGED_DEPTH; ++i) {
        staged_ring[i].host = gpu_buffer_create(gpu, STAGED_CHUNK,
                                                GPU_HOST_MEMORY);
        staged_ring[i].job  = gpu_job_create(gpu, &gpu->transfer);
    }
}

void staged_close(void)
{
    unsigned i;

    for (i = 0; (i < STAGED_DEPTH) && (staged_ring[i].host.mapped != NULL);
         ++i) {
        gpu_job_destroy(&staged_ring[i].job);
        gpu_buffer_destroy(vulkan_gpu(), &staged_ring[i].host);
    }
}

static void staged_download(staged_slot_t *slot, VkBuffer from, size_t offset)
{
    const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_TRANSFER_WRITE_BIT,
                                     VK_ACCESS_HOST_READ_BIT};

    gpu_job_begin(&slot->job);
    gpu_copy(&slot->job, slot->host.buffer, 0, from, offset, slot->length);
    vkCmdPipelineBarrier(slot->job.commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0,
                         NULL);
    gpu_job_submit(&slot->job);
}

static void staged_upload(staged_slot_t *slot, VkBuffer to, size_t offset)
{
    const VkMemoryBarrier to_later = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                      VK_ACCESS_TRANSFER_WRITE_BIT,
                                      VK_ACCESS_TRANSFER_READ_BIT |
                                              VK_ACCESS_TRANSFER_WRITE_BIT};

    link_wait(link_post(0, slot->host.mapped, slot->length));
    gpu_job_begin(&slot->job);
    gpu_copy(&slot->job, to, offset, slot->host.buffer, 0, slot->length);
    vkCmdPipelineBarrier(slot->job.commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, &to_later, 0,
                         NULL, 0, NULL);
    gpu_job_submit(&slot->job);
}

/* Wait for a slot's copy; on the sending side, then send what it brought. */
static void staged_finish(staged_slot_t *slot, int sending)
{
    vulkan_wait(&slot->job);
    if (sending) {
        link_wait(link_post(1, slot->host.mapped, slot->length));
    }
}

void staged_transfer(traffic_t *traffic, int sending, unsigned count)
{
    size_t started = 0, ended = 0;
    staged_slot_t *slot;
    size_t offset, done;

    if (staged_ring[0].host.mapped == NULL) {
        staged_open();
    }

    while (count-- > 0) {
        offset = sending ? traffic_next_send(traffic) :
                           traffic_next_recv(traffic);
        for (done = 0; done < traffic->bytes; done += slot->length) {
            if (started - ended == STAGED_DEPTH) {
                staged_finish(&staged_ring[ended++ % STAGED_DEPTH], sending);
            }

            slot         = &staged_ring[started++ % STAGED_DEPTH];
            slot->length = bench_min(STAGED_CHUNK, traffic->bytes - done);
            if (sending) {
                staged_download(slot, traffic->send.vulkan.buffer,
                                offset + done);
            } else {
                staged_upload(slot, traffic->recv.vulkan.buffer, offset + done);
            }
        }
    }

    while (ended < started) {
        staged_finish(&staged_ring[ended++ % STAGED_DEPTH], sending);
    }
}
