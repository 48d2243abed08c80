/*
 * What the files of the NIC double share.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef NIC_PARTS_H_
#define NIC_PARTS_H_

#include "nic_double.h"

#include <infiniband/verbs.h>

/* The function that the double's one of this name hides. */
#define REAL(_name) ((__typeof__(_name) *)nic_real_symbol(#_name))

void *nic_real_symbol(const char *name);

/* Whether a return address lies in UCX's ib module. */
int nic_is_ucx(const void *code);

void nic_break_queues(unsigned count);
void nic_refuse_queues(int error);

/* Whether a device has a link of its own to the GPU on this PCI bus. */
int nic_direct_reaches(const struct ibv_device *device, int gpu_bus);

#endif
