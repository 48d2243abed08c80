/*
 * How much memory a node holds, as the driver and the kernel see it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "common/fixture.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Lavapipe's budget is that of the whole machine, but its shareable memory is
 * in files that it keeps open. */
static size_t test_lavapipe_usage(void)
{
    size_t i, j, count = 0, bytes = 0;
    char target[256];
    struct stat file;
    ino_t *seen;
    glob_t fds;

    test_check(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &fds) == 0);
    seen = calloc(fds.gl_pathc, sizeof(*seen));
    test_check(seen != NULL);
    for (i = 0; i < fds.gl_pathc; ++i) {
        memset(target, 0, sizeof(target));
        if ((readlink(fds.gl_pathv[i], target, sizeof(target) - 1) < 0) ||
            !(strstr(target, "mesa-shared") || strstr(target, "allocation")) ||
            (stat(fds.gl_pathv[i], &file) != 0)) {
            continue;
        }

        for (j = 0; (j < count) && (seen[j] != file.st_ino); ++j) {
        }
        if (j == count) {
            seen[count++] = file.st_ino;
            bytes += file.st_size;
        }
    }

    free(seen);
    globfree(&fds);
    return bytes;
}

static size_t test_budget_usage(void)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
    size_t bytes = 0;

    vkGetPhysicalDeviceMemoryProperties2(test_device()->params.physical_device,
                                         &all);
    for (uint32_t i = 0; i < all.memoryProperties.memoryHeapCount; ++i) {
        if (all.memoryProperties.memoryHeaps[i].flags &
            VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) {
            bytes += budget.heapUsage[i];
        }
    }
    return bytes;
}

static void test_device_usage_command(void *bytes)
{
    static size_t (*usage)(void);
    const size_t size = 160 * TEST_MIB;
    size_t (*candidate)(void);
    size_t before, after;
    void *address;

    /* A figure that does not follow an allocation would pass any bound. */
    if (usage == NULL) {
        candidate = strstr(test_device()->properties.deviceName, "llvmpipe") ?
                            test_lavapipe_usage :
                            test_budget_usage;
        before    = candidate();
        test_ok(vkrdma_alloc(size, &address));
        after = candidate();
        test_ok(vkrdma_free(address));
        if (after < (before + (size / 2))) {
            test_skip("the driver does not tell how much memory is in use");
        }
        usage = candidate;
    }

    *(size_t *)bytes = usage();
}

size_t test_device_usage(test_node_t *node)
{
    size_t bytes = 0;

    TEST_CALL(node, test_device_usage_command, &bytes);
    return bytes;
}

/* Mapped device memory is left out, where the kernel tells it apart. */
static void test_host_usage_command(void *bytes)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];

    test_check(status != NULL);
    while (fgets(line, sizeof(line), status) != NULL) {
        if (!strncmp(line, "VmRSS:", 6) || !strncmp(line, "RssAnon:", 8)) {
            *(size_t *)bytes = strtoul(strchr(line, ':') + 1, NULL, 10) *
                               TEST_KIB;
        }
    }
    fclose(status);
}

size_t test_host_usage(test_node_t *node)
{
    size_t bytes = 0;

    TEST_CALL(node, test_host_usage_command, &bytes);
    test_compare(bytes, >, 0);
    return bytes;
}
