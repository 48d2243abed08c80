/*
 * The plate on the CPU: its start, the check of the result, and the picture.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../common/output.h"
#include "heat.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The picture shows the plate's corner, in pieces one below the other. */
#define FOLD   1024
#define PIECES 8
#define ROWS   64

plate_t plate_create(size_t width, size_t height)
{
    plate_t plate = {width, height,
                     calloc((width + 2) * (height + 2), sizeof(float))};

    if (plate.cells == NULL) {
        errx(EXIT_FAILURE, "no memory for the plate: make it smaller");
    }

    for (size_t y = 0; y < height + 2; ++y) {
        for (size_t x = 0; x < width + 2; ++x) {
            int dx = (int)(x % 128) - 64, dy = (int)(y % ROWS) - ROWS / 2;
            int radius = 8 + (int)(x % 8192) / 200;

            *plate_at(&plate, x, y) = (dx * dx + dy * dy < radius * radius) ?
                                              1 :
                                              (float)(x / 32 % 2) / 4;
        }
    }
    return plate;
}

size_t plate_check(const plate_t *plate, long steps)
{
    const size_t width = plate->width, height = plate->height;
    plate_t grids[] = {plate_create(width, height),
                       plate_create(width, height)};
    size_t wrong    = 0;

    for (long i = 0; i < steps; ++i) {
        for (size_t y = 1; y <= height; ++y) {
            const float *above = plate_at(&grids[i % 2], 0, y - 1);
            const float *row = above + width + 2, *below = row + width + 2;
            float *to = plate_at(&grids[1 - i % 2], 0, y);

            for (size_t x = 1; x <= width; ++x) {
                to[x] = 0.25f * (row[x - 1] + row[x + 1] + above[x] + below[x]);
            }
        }
    }

    for (size_t y = 1; y <= height; ++y) {
        for (size_t x = 1; x <= width; ++x) {
            wrong += !(fabsf(*plate_at(plate, x, y) -
                             *plate_at(&grids[steps % 2], x, y)) < 1e-5f);
        }
    }

    printf("check:  %s, %zu of %zu cells differ from the CPU's\n",
           wrong ? "FAILED" : "passed", wrong, width * height);
    free(grids[0].cells);
    free(grids[1].cells);
    return wrong;
}

void plate_draw(const plate_t *plate, const char *path)
{
    static uint32_t pixels[PIECES][ROWS][FOLD];

    for (size_t y = 0; (y < ROWS) && (y < plate->height); ++y) {
        for (size_t x = 0; (x / FOLD < PIECES) && (x < plate->width); ++x) {
            float t = *plate_at(plate, x + 1, y + 1);

            pixels[x / FOLD][y][x % FOLD] = (uint32_t)(255 * t) |
                                            (uint32_t)(220 * t * t) << 8 |
                                            (uint32_t)(120 * (1 - t)) << 16;
        }
    }

    output_picture(path, pixels[0][0], FOLD, PIECES * ROWS);
}
