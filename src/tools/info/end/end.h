/*
 * One end of a link: a UCP program like a user's, started by vkrdma-run. A call
 * that cannot do its work records why, and ends the process.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_END_H_
#define INFO_END_H_

#include "info/record.h"

#include <ucp/api/ucp.h>

#define INFO_RUN_SIZE  4096 /* Bytes that are alike in a smooth pattern */
#define INFO_BATCH_MAX 64   /* Transfers in flight */

/* The 32-bit word at each place is (hash(place + seed) & keep) | set. */
typedef struct info_pattern {
    uint32_t seed, keep, set;
    int is_smooth; /* A place is a run of INFO_RUN_SIZE bytes, not one word */
} info_pattern_t;

/* A buffer. Its functions act on its first bytes, and wait for the GPU. */
typedef struct info_memory {
    void *address; /* For UCX */
    size_t size;
    uint8_t *staging; /* Host memory of that size */
    void (*upload)(size_t length);
    void (*download)(size_t length);
    /* Have a shader write a smooth pattern; NULL if there is no shader */
    void (*paint)(const info_pattern_t *pattern, size_t length);
    void (*close)(void);

    /* Set by info_ucp_map() */
    ucp_mem_h memh;
    ucp_rkey_h peer_key;
    uint64_t peer_address;
} info_memory_t;

/* The bytes of a transfer that differ from those expected. */
typedef struct info_damage {
    size_t count;
    size_t outside; /* Of those, in the guard bytes */
    ssize_t first;  /* From the start of the message */
    uint8_t found, expected;
} info_damage_t;

extern info_record_t *info_record;

/* main.c */

/* Announce a step, and the cure if it fails. It has a time limit of its own. */
UCS_F_PRINTF(3, 4)
void info_step(const char *cure, size_t length, const char *format, ...);

/* End the process, because a call has failed with that result. */
UCS_F_NORETURN void info_give_up(const char *call, const char *result);

void info_require(ucs_status_t status, const char *call);

#define INFO_REQUIRE(_function, ...) \
    info_require(_function(__VA_ARGS__), #_function)

/* Memory from malloc(), aligned to a page. */
void *info_host_alloc(size_t size);

/* vulkan.c, cuda.c: start the driver, and make a buffer of memory->size. */
void info_vulkan_open(info_memory_t *memory);
void info_cuda_open(info_memory_t *memory);

/* pattern.c */

/* Fill the first bytes of a buffer. "length" is a number of whole runs. */
void info_fill(const info_memory_t *memory, const info_pattern_t *pattern,
               size_t length);

/* Write what a buffer that is filled with a pattern has at an offset. */
void info_pattern_write(const info_pattern_t *pattern, size_t offset,
                        uint8_t *bytes, size_t length);

/* Compare the first "span" bytes of a buffer, as its GPU reads them. The
 * message is "length" bytes at "offset". */
info_damage_t info_compare(const info_memory_t *memory, const uint8_t *expected,
                           size_t span, size_t offset, size_t length);

/* place.c: call the first just before a Vulkan buffer is allocated. */
void info_place_start(void);
info_place_t info_place_find(const info_memory_t *memory);

/* ucp.c */

void info_ucp_open(void);
void info_ucp_connect(void);
void info_ucp_close(void);

/* Advance UCP once. If it is idle, sleep, unless a transfer is timed. */
void info_ucp_poll(void);
extern int info_ucp_is_timed;

/* Give the other end some bytes, and wait for as many of its own. */
void info_ucp_swap(const void *mine, void *theirs, size_t size);

/* Both ends open the same buffer to put and get, unless they have already. */
void info_ucp_map(info_memory_t *memory);
void info_ucp_unmap(info_memory_t *memory);

/* This end's part in "count" equal transfers between its own range and the
 * other end's, which lies in the counterpart of "peer". */
void info_ucp_move(info_op_t op, int is_source, void *address,
                   const info_memory_t *peer, size_t peer_offset, size_t length,
                   unsigned count);

/* trials.c: make all the transfers, and fill the result. */
void info_trials_run(info_memory_t *host, info_memory_t *gpu);

extern const char info_cure_driver[];

#endif
