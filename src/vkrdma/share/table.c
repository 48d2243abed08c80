/*
 * The slots of the table. It is large but sparse: only the slots that have
 * been used take memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/table.h"

#include "mem/block.h"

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
} vkrdma_table = {
        .first_free = VKRDMA_NO_SLOT,
        .fd         = -1,
};

void *vkrdma_table_map_new(const char *name, size_t size, int *fd_p)
{
    int fd       = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *memory = MAP_FAILED;

    if ((fd >= 0) && (ftruncate(fd, (off_t)size) == 0) &&
        (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)) {
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }

    if (memory == MAP_FAILED) {
        ucs_close_fd(&fd);
        return NULL;
    }

    (void)madvise(memory, size, MADV_DONTDUMP);
    *fd_p = fd;
    return memory;
}

ucs_status_t vkrdma_table_open(void)
{
    if (vkrdma_table.slots != NULL) {
        return UCS_OK;
    }

    vkrdma_table.slots = vkrdma_table_map_new("vk_rdma-keys", VKRDMA_TABLE_SIZE,
                                              &vkrdma_table.fd);
    if (vkrdma_table.slots == NULL) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    /* Keeps peers from writing to it; Linux before 5.1 does not know it. */
    (void)fcntl(vkrdma_table.fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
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

void vkrdma_table_revoke(uint32_t slot)
{
    vkrdma_table.slots[slot].serial   = 0;
    vkrdma_table.entries[slot].holder = NULL;
}

void vkrdma_table_release(uint32_t slot)
{
    vkrdma_table_revoke(slot);
    vkrdma_table.entries[slot].next_free = vkrdma_table.first_free;
    vkrdma_table.first_free              = slot;
}

ucs_status_t vkrdma_table_share(int *fd_p)
{
    return vkrdma_block_dup_fd(vkrdma_table.fd, fd_p);
}
