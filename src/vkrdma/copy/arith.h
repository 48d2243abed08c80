/*
 * The arithmetic of reductions on the CPU, whose bits every kernel must match.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_ARITH_H_
#define VKRDMA_ARITH_H_

#include "base/base.h"

#define VKRDMA_TYPE_LAST     (VKRDMA_TYPE_DOUBLE_DOUBLE + 1)
#define VKRDMA_OPERATOR_LAST (VKRDMA_OPERATOR_MAXLOC + 1)

/* The size of the largest element, which all others divide */
#define VKRDMA_ELEMENT_MAX 16

typedef struct vkrdma_arith {
    vkrdma_type_t type;
    vkrdma_operator_t operation;
} vkrdma_arith_t;

/* The size of an element; 0 if the operator does not take the type. */
VKRDMA_PRIVATE size_t vkrdma_arith_size(vkrdma_arith_t arith);

/* What C aligns an element to. */
size_t vkrdma_arith_alignment(vkrdma_arith_t arith);

/* Reduce whole elements at any alignment. "dst" may be "a" or "b". */
void vkrdma_arith_apply(vkrdma_arith_t arith, void *dst, const void *a,
                        const void *b, size_t length);

#endif
