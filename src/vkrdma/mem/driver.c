/*
 * The table of drivers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/driver.h"

const vkrdma_driver_t *vkrdma_drivers[VKRDMA_DRIVER_LAST];
