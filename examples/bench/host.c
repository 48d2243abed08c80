/*
 * Host memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <stdlib.h>
#include <string.h>

static uint64_t host_words[BUFFER_SCRATCH / sizeof(uint64_t)];

static const char *host_open(void)
{
    return "";
}

static void host_alloc(buffer_t *buffer)
{
    buffer->address = aligned_alloc(BUFFER_GRAIN, buffer->length);
    if (buffer->address == NULL) {
        worker_quit(OUTCOME_FAILED, "no host memory for %zu bytes",
                    buffer->length);
    }
}

static void host_free(buffer_t *buffer)
{
    free(buffer->address);
}

static void *host_scratch(void)
{
    return host_words;
}

static void host_write(const buffer_t *buffer, size_t offset, size_t length)
{
    memcpy(buffer->address + offset, host_words, length);
}

static void host_read(const buffer_t *buffer, size_t offset, size_t length)
{
    memcpy(host_words, buffer->address + offset, length);
}

static void host_copy(traffic_t *traffic, unsigned count, unsigned method)
{
    while (count-- > 0) {
        memcpy(traffic->recv.address + traffic_next_recv(traffic),
               traffic->send.address + traffic_next_send(traffic),
               traffic->bytes);
    }
}

const memory_ops_t host_ops = {.open         = host_open,
                               .alloc        = host_alloc,
                               .free         = host_free,
                               .scratch      = host_scratch,
                               .write        = host_write,
                               .read         = host_read,
                               .copy         = host_copy,
                               .copy_methods = {"memcpy"}};
