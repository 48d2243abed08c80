/*
 * A search of the places in which the Vulkan loader finds drivers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/loader.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VKRDMA_VK_ICD_DIR "/vulkan/icd.d"

/* The path is "length" bytes of a prefix, and a suffix. It names a manifest, or
 * a directory of them. */
static int
vkrdma_vk_manifest_at(const char *prefix, int length, const char *suffix)
{
    const struct dirent *entry;
    char path[PATH_MAX];
    DIR *directory;
    int found = 0;

    if ((length == 0) || (snprintf(path, sizeof(path), "%.*s%s", length, prefix,
                                   suffix) >= PATH_MAX)) {
        return 0;
    }

    directory = opendir(path);
    if (directory == NULL) {
        return access(path, R_OK) == 0;
    }

    while (!found && ((entry = readdir(directory)) != NULL)) {
        found = (fnmatch("*.json", entry->d_name, 0) == 0);
    }
    closedir(directory);
    return found;
}

static int vkrdma_vk_manifest_in_list(const char *list, const char *suffix)
{
    size_t length;

    for (; (list != NULL) && (*list != '\0');
         list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        if (vkrdma_vk_manifest_at(list, length, suffix)) {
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

    for (i = 0; i < ucs_static_array_size(places); ++i) {
        if (vkrdma_vk_manifest_in_list(getenv(places[i].variable),
                                       places[i].suffix)) {
            return 1;
        }
    }

    /* A loader in a prefix of its own is built to look there too. */
    return vkrdma_vk_manifest_in_list("/etc/xdg:/etc:/usr/local/etc:"
                                      "/usr/local/share:/usr/share",
                                      VKRDMA_VK_ICD_DIR) ||
           vkrdma_vk_manifest_at(loader_path, length,
                                 "/../etc" VKRDMA_VK_ICD_DIR) ||
           vkrdma_vk_manifest_at(loader_path, length,
                                 "/../share" VKRDMA_VK_ICD_DIR);
}
