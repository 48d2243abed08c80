/*
 * The spare queue, and the library's calls to the layers below.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LAYER_QUEUE_H_
#define VKRDMA_LAYER_QUEUE_H_

#include "state.h"

/* Set a new device's super.get_proc and super.spare_queue. */
void layer_queue_open(layer_device_t *device, const VkDeviceCreateInfo *info);

/* How many queues the program asks for. */
uint32_t layer_queue_count(const VkDeviceCreateInfo *info);

#endif
