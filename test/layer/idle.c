/*
 * A Vulkan program that sends nothing, and does not link the library.
 *
 *   idle loop N   prints the time to create, bind and free a buffer of 1 MiB
 *   idle hold N   keeps N allocations at once, and prints what it has loaded
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "app.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (1e-9 * (double)time.tv_nsec);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) -
           (*(const double *)a < *(const double *)b);
}

static void loop(const app_t *app, long count)
{
    double *seconds = calloc(count, sizeof(*seconds)), start;

    if (seconds == NULL) {
        err(EXIT_FAILURE, "calloc");
    }

    for (long i = 0; i < count; ++i) {
        start = now();
        app_destroy(app, app_buffer(app, 1 << 20, APP_STORAGE, APP_LOCAL, 0));
        seconds[i] = now() - start;
    }

    qsort(seconds, count, sizeof(*seconds), compare);
    printf("time:   %.2f us for an allocation\n", 1e6 * seconds[count / 2]);
    free(seconds);
}

static void print_maps(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[1024];

    if (maps == NULL) {
        err(EXIT_FAILURE, "cannot open a file");
    }

    while (fgets(line, sizeof(line), maps) != NULL) {
        if (strstr(line, " r-xp ") != NULL) {
            fputs(strrchr(line, ' ') + 1, stdout);
        }
    }
    fclose(maps);
}

static void hold(const app_t *app, long count)
{
    app_buffer_t *buffers = calloc(count, sizeof(*buffers));

    if (buffers == NULL) {
        err(EXIT_FAILURE, "calloc");
    }

    for (long i = 0; i < count; ++i) {
        buffers[i] = app_buffer(app, 4096, APP_STORAGE, APP_LOCAL, 0);
    }

    print_maps();
    for (long i = 0; i < count; ++i) {
        app_destroy(app, buffers[i]);
    }
    free(buffers);
}

int main(int argc, char **argv)
{
    const long count = (argc == 3) ? strtol(argv[2], NULL, 10) : 0;
    app_t app;

    app_open(&app, VK_API_VERSION_1_0, NULL);
    if ((count > 0) && !strcmp(argv[1], "loop")) {
        loop(&app, count);
    } else if ((count > 0) && !strcmp(argv[1], "hold")) {
        hold(&app, count);
    } else {
        errx(2, "usage: idle loop|hold N");
    }

    app_close(&app);
    return 0;
}
