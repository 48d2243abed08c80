/*
 * The list of visitors. Each has counts of its own, so that those of one that
 * is killed during a copy can be dropped.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/visitor.h"

#include "mem/block.h"
#include "share/socket.h"
#include "share/table.h"


#include <stdlib.h>
#include <sys/mman.h>

typedef struct vkrdma_visitor {
    struct vkrdma_visitor *_Atomic next;
    int connection; /* -1 once it has ended */
    atomic_uint *copies;
} vkrdma_visitor_t;

static vkrdma_visitor_t *_Atomic vkrdma_visitors;

ucs_status_t vkrdma_visitor_add(int connection, int *fd_p)
{
    vkrdma_visitor_t *visitor = malloc(sizeof(*visitor));
    ucs_status_t status;

    if (visitor == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_block_dup_fd(connection, &visitor->connection);
    if (status != UCS_OK) {
        goto err_free;
    }

    visitor->copies = vkrdma_table_map_new("vk_rdma-copies", VKRDMA_COPIES_SIZE,
                                           fd_p);
    if (visitor->copies == NULL) {
        status = UCS_ERR_EXCEEDS_LIMIT;
        goto err_close;
    }

    visitor->next   = vkrdma_visitors;
    vkrdma_visitors = visitor;
    return UCS_OK;

err_close:
    vkrdma_socket_close(&visitor->connection);
err_free:
    free(visitor);
    return status;
}

static int vkrdma_visitor_has_ended(const vkrdma_visitor_t *visitor)
{
    return (visitor->connection < 0) ||
           vkrdma_socket_has_ended(visitor->connection);
}

static int vkrdma_visitors_find_copy(uint32_t slot, int live_only)
{
    const vkrdma_visitor_t *visitor;

    for (visitor = vkrdma_visitors; visitor != NULL; visitor = visitor->next) {
        if ((visitor->copies[slot] != 0) &&
            !(live_only && vkrdma_visitor_has_ended(visitor))) {
            return 1;
        }
    }
    return 0;
}

int vkrdma_visitors_are_copying(uint32_t slot)
{
    return vkrdma_visitors_find_copy(slot, 0);
}

int vkrdma_live_visitors_are_copying(uint32_t slot)
{
    return vkrdma_visitors_find_copy(slot, 1);
}

void vkrdma_visitors_sweep(void)
{
    vkrdma_visitor_t *_Atomic *link = &vkrdma_visitors;
    vkrdma_visitor_t *visitor;

    while ((visitor = *link) != NULL) {
        if (visitor->connection < 0) {
            *link = visitor->next;
            munmap(visitor->copies, VKRDMA_COPIES_SIZE);
            free(visitor);
            continue;
        }

        if (vkrdma_visitor_has_ended(visitor)) {
            vkrdma_socket_close(&visitor->connection);
        }
        link = &visitor->next;
    }
}

void vkrdma_visitors_forked(void)
{
    vkrdma_visitor_t *visitor;

    for (visitor = vkrdma_visitors; visitor != NULL; visitor = visitor->next) {
        vkrdma_socket_close(&visitor->connection);
    }
}
