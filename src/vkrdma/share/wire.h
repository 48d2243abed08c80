/*
 * What crosses between processes: the key, the table in shared memory, and the
 * messages that hand over fds. Both ends are on one node, so integers are
 * native. Any change needs a new VKRDMA_WIRE_VERSION.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_WIRE_H_
#define VKRDMA_WIRE_H_

#include "base/base.h"
#include "mem/handle.h"

#define VKRDMA_WIRE_MAGIC   0x6b76 /* "vk" */
#define VKRDMA_WIRE_VERSION 2
#define VKRDMA_ID_SIZE      16
#define VKRDMA_TABLE_SLOTS  (1u << 20)
#define VKRDMA_NO_SLOT      UINT32_MAX

/* In a key's serial: the key is revoked only when its memory is given up, so
 * its address may have a new owner, and must not be reached by staging. */
#define VKRDMA_SERIAL_FINAL (UINT64_C(1) << 63)

/* In a key's flags: its owner waits to hear that the copy has ended, and can
 * take the failure of its endpoint for an answer. */
#define VKRDMA_KEY_AWAITED 1u

/* The first four bytes of a key or a message, in every version. */
typedef struct vkrdma_wire_header {
    uint16_t magic;
    uint16_t version;
} vkrdma_wire_header_t;

#define VKRDMA_WIRE_HEADER \
    ((vkrdma_wire_header_t){VKRDMA_WIRE_MAGIC, VKRDMA_WIRE_VERSION})

/*
 * A remote key. UCP allows 255 bytes, too few to list the chunks of a range
 * that spans many allocations, so the key names the first of a chain of them in
 * its owner's table. That also lets the owner revoke it at once.
 */
typedef struct vkrdma_key {
    vkrdma_wire_header_t header;
    uint32_t slot; /* VKRDMA_NO_SLOT: the memory cannot be shared */
    uint64_t serial;
    uint8_t owner[VKRDMA_ID_SIZE];  /* Random; names its socket */
    uint8_t secret[VKRDMA_ID_SIZE]; /* Random; earns the fds */
    uint64_t flags;                 /* Unknown ones are ignored */
    uint64_t checksum;
} vkrdma_key_t;

/* The first bytes of a key, which are the same however it is packed */
#define VKRDMA_KEY_IDENTITY offsetof(vkrdma_key_t, flags)

/* The part of a key's range that lies in one block. */
typedef struct vkrdma_chunk {
    uint64_t address; /* In the owner's process */
    uint64_t length;
    uint64_t offset; /* In the block */
    uint64_t block_serial;
    uint32_t block_slot; /* A slot that is live as long as the block */
    uint32_t next;       /* The next chunk, with the same serial, or NO_SLOT */
} vkrdma_chunk_t;

/* A slot of the table, which peers map read-only. Serials are never reused; a
 * free slot has 0. The chunk is constant while the serial is. */
typedef struct vkrdma_slot {
    _Atomic uint64_t serial;
    _Atomic uint64_t chunk[sizeof(vkrdma_chunk_t) / sizeof(uint64_t)];
} vkrdma_slot_t;

#define VKRDMA_TABLE_SIZE (VKRDMA_TABLE_SLOTS * sizeof(vkrdma_slot_t))

/* A peer's count of its copies in flight, for the first slot of each key */
#define VKRDMA_COPIES_SIZE (VKRDMA_TABLE_SLOTS * sizeof(atomic_uint))

typedef enum {
    VKRDMA_REQUEST_TABLE, /* Two fds: the table, and the peer's counts */
    VKRDMA_REQUEST_BLOCK  /* A handle, and its fd if it has one */
} vkrdma_request_type_t;

/* One request and one reply make up a SOCK_SEQPACKET connection. That for the
 * table stays open, and hangs up when either process ends. */
typedef struct vkrdma_request {
    vkrdma_key_t key;
    uint32_t type;
    uint32_t block_slot; /* Of one of the key's chunks */
} vkrdma_request_t;

typedef struct vkrdma_reply {
    vkrdma_wire_header_t header;
    int32_t status; /* ucs_status_t */
    vkrdma_handle_t handle;
} vkrdma_reply_t;

#define VKRDMA_REPLY_FDS 2

/* Set a key's header and checksum. */
VKRDMA_PRIVATE void vkrdma_key_seal(vkrdma_key_t *key);

/* What is wrong with a key that its owner does not, or no longer, know. */
extern const char vkrdma_key_revoked[];

/* The parsers take any bytes. They return NULL, or what is wrong. */
const char *
vkrdma_key_parse(const void *data, size_t length, vkrdma_key_t *key);
const char *vkrdma_request_parse(const void *data, size_t length,
                                 vkrdma_request_t *request);
const char *vkrdma_reply_parse(const void *data, size_t length,
                               vkrdma_request_type_t type, unsigned fd_count,
                               vkrdma_reply_t *reply);

static inline int
vkrdma_slot_is_live(const vkrdma_slot_t *table, uint32_t slot, uint64_t serial)
{
    return (slot < VKRDMA_TABLE_SLOTS) && (serial != 0) &&
           (table[slot].serial == serial);
}

/* Copy a slot's chunk. Returns 0 if it is not live, or makes no sense. */
int vkrdma_slot_read(const vkrdma_slot_t *table, uint32_t slot, uint64_t serial,
                     vkrdma_chunk_t *chunk);

void vkrdma_slot_write(vkrdma_slot_t *slot, uint64_t serial,
                       const vkrdma_chunk_t *chunk);

#endif
