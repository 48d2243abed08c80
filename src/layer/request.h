/*
 * What the layer adds to a program's request for a device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LAYER_REQUEST_H_
#define VKRDMA_LAYER_REQUEST_H_

#include "state.h"

typedef struct {
    VkDeviceCreateInfo info;
    const char **extensions;
    VkDeviceQueueCreateInfo *queues;
} layer_request_t;

/* Fill a zeroed request, and the device's handle_types, spare_family and
 * super.info. Returns NULL, or why the device can share nothing. */
const char *layer_request_make(layer_device_t *device,
                               const VkDeviceCreateInfo *info,
                               layer_request_t *request);

/* Also after a refusal */
void layer_request_free(layer_request_t *request);

#endif
