/*
 * What the examples print and write.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EXAMPLES_OUTPUT_H_
#define EXAMPLES_OUTPUT_H_

#include <stdint.h>

/* Collective: rank 0 prints an address's GPU and routes, and what moved how. */
void output_route(const void *address);

/* Write pixels, with red in the lowest byte, as a PPM file. */
void output_picture(const char *path, const uint32_t *pixels, int width,
                    int height);

#endif
