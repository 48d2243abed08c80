/*
 * The vocabulary of collectives.def. Whoever includes this defines RANK,
 * MEMBERS, IS_INTER and REMOTE_MEMBERS, for the communicator "comm".
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_WORDS_H_
#define VKRDMA_COLL_WORDS_H_

#include "call.h"

#define IS_WIDE(_counts) (sizeof(*(_counts)) > sizeof(int))

/* Layouts: _n blocks side by side, and those of the v and w calls. An operator
 * must see the true type, and the arrays of the w calls are the caller's. */
#define BLOCKS(_n, _count, _type) \
    vkrdma_mpi_packable(vkrdma_mpi_blocks(_n, _count, _type), \
                        !args.op ? &(_type) : NULL)
#define V(_n, _counts, _displs, _type) \
    ((vkrdma_mpi_layout_t){_n, .type = (_type), .counts = (_counts), \
                           .wide = IS_WIDE(_counts), .displs = (_displs), \
                           .type_p = &(_type)})
#define W(_n, _counts, _displs, _types) \
    ((vkrdma_mpi_layout_t){_n, .types = (_types), .counts = (_counts), \
                           .wide = IS_WIDE(_counts), .displs = (_displs)})
#define WIDE(_n, _counts, _offsets, _types) \
    ((vkrdma_mpi_layout_t){_n, .types = (_types), .counts = (_counts), \
                           .wide = IS_WIDE(_counts), .offsets = (_offsets)})

#define PEERS       (IS_INTER ? REMOTE_MEMBERS : MEMBERS)
#define IS_ROOT     (root == (IS_INTER ? MPI_ROOT : RANK))
#define IS_LEAF     (root >= 0)
#define LEAVES      (IS_ROOT ? PEERS : 0)
#define IN_DEGREE   vkrdma_coll_degree(comm, 0)
#define OUT_DEGREE  vkrdma_coll_degree(comm, 1)
#define IN_PLACE    (sbuf == MPI_IN_PLACE)
#define SUM(_array) vkrdma_coll_total(_array, IS_WIDE(_array), MEMBERS)
#define OWN(_array) (((_array) != NULL) ? (_array)[RANK] : 0)

#define BUFFER(_base, _role, _policy, _layout) \
    sides[args.side_count++] = (vkrdma_coll_side_t) \
    { \
        (const void **)&(_base), VKRDMA_MPI_##_role, VKRDMA_MPI_##_policy, \
                _layout \
    }

#define LIST(...) __VA_ARGS__

#endif
