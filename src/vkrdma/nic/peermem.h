/*
 * The kernel drivers that let a NIC register a GPU's plain addresses.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PEERMEM_H_
#define VKRDMA_PEERMEM_H_

#include "base/base.h"

#include <ucs/memory/memory_type.h>

/* UCS_BIT(type) of the memory that has such a driver. Quick after once. */
uint64_t vkrdma_peermem_types(void);

#endif
