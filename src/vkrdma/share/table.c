/*
 * The slots of the table. It is large but sparse: only the slots that have
 * been used take memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/table.h"

#include "core/block.h"

#include <ucs/sys/sock.h>

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

/* What only the owner knows of a slot */
typedef struct {
    void *holder;
    uint32_t next_free;
} vkrdma_table_entry_t;

static struct {
    vkrdma_slot_t *slots;
    vkrdma_table_entry_t *entries;
    uint32_t used, capacity; /* Of "entries" */
    uint32_t first_free;
    int fd;
    int lifeline[2]; /* A pipe that nothing is written to */
} vkrdma_table = {
        .first_free = VKRDMA_NO_SLOT,
        .fd         = -1,
        .lifeline   = {-1, -1},
};

ucs_status_t vkrdma_table_open(void)
{
    void *slots = MAP_FAILED;

    if (vkrdma_table.slots != NULL) {
        return UCS_OK;
    }

    vkrdma_table.fd = memfd_create("vk_rdma-keys",
                                   MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if ((vkrdma_table.fd >= 0) &&
        (ftruncate(vkrdma_table.fd, VKRDMA_TABLE_SIZE) == 0) &&
        (fcntl(vkrdma_table.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) ==
         0) &&
        (pipe2(vkrdma_table.lifeline, O_CLOEXEC) == 0)) {
        slots = mmap(NULL, VKRDMA_TABLE_SIZE, PROT_READ | PROT_WRITE,
                     MAP_SHARED, vkrdma_table.fd, 0);
    }

    if (slots == MAP_FAILED) {
        ucs_close_fd(&vkrdma_table.fd);
        ucs_close_fd(&vkrdma_table.lifeline[0]);
        ucs_close_fd(&vkrdma_table.lifeline[1]);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    /* Keeps peers from writing to it; Linux before 5.1 does not know it. */
    (void)fcntl(vkrdma_table.fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    (void)madvise(slots, VKRDMA_TABLE_SIZE, MADV_DONTDUMP);
    vkrdma_table.slots = slots;
    return UCS_OK;
}

const vkrdma_slot_t *vkrdma_table_slots(void)
{
    return vkrdma_table.slots;
}

static int vkrdma_table_grow(void)
{
    uint32_t capacity = ucs_max(2 * vkrdma_table.capacity, 256u);
    vkrdma_table_entry_t *entries;

    entries = (capacity > VKRDMA_TABLE_SLOTS) ?
                      NULL :
                      realloc(vkrdma_table.entries,
                              capacity * sizeof(*entries));
    if (entries != NULL) {
        vkrdma_table.entries  = entries;
        vkrdma_table.capacity = capacity;
    }
    return entries != NULL;
}

uint32_t vkrdma_table_take(void *holder)
{
    uint32_t slot = vkrdma_table.first_free;

    if (slot != VKRDMA_NO_SLOT) {
        vkrdma_table.first_free = vkrdma_table.entries[slot].next_free;
    } else if ((vkrdma_table.used < vkrdma_table.capacity) ||
               vkrdma_table_grow()) {
        slot = vkrdma_table.used++;
    } else {
        return VKRDMA_NO_SLOT;
    }

    vkrdma_table.entries[slot].holder = holder;
    return slot;
}

void *vkrdma_table_holder(uint32_t slot)
{
    return (slot < vkrdma_table.used) ? vkrdma_table.entries[slot].holder :
                                        NULL;
}

void vkrdma_table_publish(uint32_t slot, uint64_t serial,
                          const vkrdma_chunk_t *chunk)
{
    vkrdma_slot_write(&vkrdma_table.slots[slot], serial, chunk);
}

void vkrdma_table_release(uint32_t slot)
{
    vkrdma_table.slots[slot].serial = 0;
    vkrdma_table.entries[slot] =
            (vkrdma_table_entry_t){NULL, vkrdma_table.first_free};
    vkrdma_table.first_free = slot;
}

ucs_status_t vkrdma_table_share(int *fds)
{
    ucs_status_t status = vkrdma_block_dup_fd(vkrdma_table.fd, &fds[0]);

    return (status == UCS_OK) ?
                   vkrdma_block_dup_fd(vkrdma_table.lifeline[0], &fds[1]) :
                   status;
}

void vkrdma_table_forked(void)
{
    ucs_close_fd(&vkrdma_table.lifeline[1]);
}
