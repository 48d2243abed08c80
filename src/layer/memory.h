/*
 * Making a device's memory exportable.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LAYER_MEMORY_H_
#define VKRDMA_LAYER_MEMORY_H_

#include "state.h"

/* Find out which of a new device's memory types can be exported. */
void layer_memory_choose_types(layer_device_t *device);

/* Withdraw the addresses of what the program has left allocated. */
void layer_memory_release_all(layer_device_t *device);

#endif
