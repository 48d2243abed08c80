/*
 * What crosses the cable between the guest's NICs, and that nothing else copies
 * it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_CABLE_H_
#define TEST_CABLE_H_

#include "common/transfer.h"

/* From this size on, no message between routable buffers may be copied. */
#define CABLE_DIRECT_MIN (256 * TEST_KIB)

#define CABLE_MTU 4096

/* The packets that rxe0 or rxe1 has "sent" or "rcvd", as of up to 10 ms ago. */
uint64_t cable_packets(unsigned nic, const char *direction);

/* No domain of the plugin and no engine moved a byte. */
void cable_expect_no_copy(const test_counters_t *moved);

/* Each operation but a stream, with each of UCP's hints, from this memory to
 * the same, to the host's and back: CABLE_DIRECT_MIN bytes, of which none is
 * copied. */
void cable_expect_direct(test_node_t *from, test_node_t *to,
                         const test_memory_t *memory);

#endif
