/*
 * Fuzzes the request and the reply that hand over fds.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fuzz/fuzz.h"

static void fuzz_request(const void *data, size_t size)
{
    vkrdma_request_t request;

    if (vkrdma_request_parse(data, size, &request) == NULL) {
        fuzz_check(size == sizeof(request));
        fuzz_check(request.type <= VKRDMA_REQUEST_BLOCK);
        fuzz_check_key(&request.key);
    }
}

static void fuzz_reply(const void *data, size_t size,
                       vkrdma_request_type_t type, unsigned fd_count)
{
    vkrdma_reply_t reply;
    const vkrdma_handle_t *handle = &reply.handle;

    if (vkrdma_reply_parse(data, size, type, fd_count, &reply) != NULL) {
        return;
    }

    fuzz_check((size == sizeof(reply)) && (reply.status == UCS_OK));
    fuzz_check(reply.header.version == VKRDMA_WIRE_VERSION);
    if (type == VKRDMA_REQUEST_TABLE) {
        fuzz_check(fd_count == VKRDMA_REPLY_FDS);
        return;
    }

    /* These index tables, and are rounded up */
    fuzz_check((handle->type > VKRDMA_HANDLE_NONE) &&
               (handle->type < VKRDMA_HANDLE_LAST));
    fuzz_check((handle->kind > VKRDMA_KIND_HOST) &&
               (handle->kind < VKRDMA_KIND_LAST));
    fuzz_check((handle->size > 0) && (handle->size <= (SIZE_MAX / 2)));
    fuzz_check(fd_count == (handle->type != VKRDMA_HANDLE_CUDA_IPC));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    vkrdma_request_t request = {0};
    vkrdma_reply_t reply     = {0};

    /* As they are, and made whole so that the later checks are reached */
    memcpy(&request, data, ucs_min(size, sizeof(request)));
    vkrdma_key_seal(&request.key);
    fuzz_request(data, size);
    fuzz_request(&request, sizeof(request));

    memcpy(&reply, data, ucs_min(size, sizeof(reply)));
    reply.header = VKRDMA_WIRE_HEADER;
    for (unsigned type = 0; type <= VKRDMA_REQUEST_BLOCK; ++type) {
        for (unsigned fd_count = 0; fd_count <= VKRDMA_REPLY_FDS; ++fd_count) {
            fuzz_reply(data, size, type, fd_count);
            fuzz_reply(&reply, sizeof(reply), type, fd_count);
        }
    }

    return 0;
}
