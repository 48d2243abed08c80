/*
 * A search of the places in which the Vulkan loader finds drivers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/manifest.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VKRDMA_VK_ICD_DIR "/vulkan/icd.d"

/* A path names a manifest, or a directory of them. */
static int vkrdma_vk_manifest_at(const char *path)
{
    DIR *directory = opendir(path);
    const struct dirent *entry;
    const char *suffix;
    int found = 0;

    if (directory == NULL) {
        return access(path, R_OK) == 0;
    }

    while (!found && ((entry = readdir(directory)) != NULL)) {
        suffix = strrchr(entry->d_name, '.');
        found  = (suffix != NULL) && !strcmp(suffix, ".json");
    }
    closedir(directory);
    return found;
}

static int
vkrdma_vk_manifest_under(const char *prefix, size_t length, const char *suffix)
{
    char path[PATH_MAX];

    return (length > 0) &&
           ((size_t)snprintf(path, sizeof(path), "%.*s%s", (int)length, prefix,
                             suffix) < sizeof(path)) &&
           vkrdma_vk_manifest_at(path);
}

static int vkrdma_vk_manifest_in_list(const char *list, const char *suffix)
{
    size_t length;

    for (; (list != NULL) && (*list != '\0');
         list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        if (vkrdma_vk_manifest_under(list, length, suffix)) {
            return 1;
        }
    }
    return 0;
}

int vkrdma_vk_manifest_exists(const char *loader_path)
{
    static const struct {
        const char *variable, *suffix;
    } places[] = {
            {"VK_ADD_DRIVER_FILES", ""},
            {"XDG_CONFIG_HOME", VKRDMA_VK_ICD_DIR},
            {"XDG_CONFIG_DIRS", VKRDMA_VK_ICD_DIR},
            {"XDG_DATA_HOME", VKRDMA_VK_ICD_DIR},
            {"XDG_DATA_DIRS", VKRDMA_VK_ICD_DIR},
            {"HOME", "/.config" VKRDMA_VK_ICD_DIR},
            {"HOME", "/.local/share" VKRDMA_VK_ICD_DIR},
    };
    const char *only  = getenv("VK_DRIVER_FILES");
    const char *slash = strrchr(loader_path, '/');
    size_t i, length = (slash != NULL) ? (size_t)(slash - loader_path) : 0;

    only = ((only != NULL) && (*only != '\0')) ? only :
                                                 getenv("VK_ICD_FILENAMES");
    if ((only != NULL) && (*only != '\0')) {
        return vkrdma_vk_manifest_in_list(only, "");
    }

    for (i = 0; i < (sizeof(places) / sizeof(places[0])); ++i) {
        if (vkrdma_vk_manifest_in_list(getenv(places[i].variable),
                                       places[i].suffix)) {
            return 1;
        }
    }

    /* A loader in a prefix of its own is built to look there too. */
    return vkrdma_vk_manifest_in_list("/etc/xdg:/etc:/usr/local/etc:"
                                      "/usr/local/share:/usr/share",
                                      VKRDMA_VK_ICD_DIR) ||
           vkrdma_vk_manifest_under(loader_path, length,
                                    "/../etc" VKRDMA_VK_ICD_DIR) ||
           vkrdma_vk_manifest_under(loader_path, length,
                                    "/../share" VKRDMA_VK_ICD_DIR);
}
