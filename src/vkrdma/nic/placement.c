/*
 * Reading the usage statistics that DRM drivers show in /proc/self/fdinfo. The
 * kernel describes them in Documentation/gpu/drm-usage-stats.rst.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/placement.h"

#include <ucs/datastruct/string_set.h>

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define VKRDMA_PLACEMENT_DIR "/proc/self/fdinfo"

/* amdgpu had a key of its own before there was a common one, and keeps both. */
static const char *const vkrdma_placement_keys[] = {"drm-resident-",
                                                    "drm-memory-"};

/* What one fd tells of its DRM client, under each of those keys. */
typedef struct {
    char id[32];
    char pci[32];
    struct {
        int is_present;
        vkrdma_placement_t bytes;
    } keys[ucs_static_array_size(vkrdma_placement_keys)];
} vkrdma_drm_client_t;

/* The text after a prefix, or NULL if it begins otherwise. */
static const char *vkrdma_placement_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return (strncmp(text, prefix, length) == 0) ? (text + length) : NULL;
}

/* Each driver has its own names for the regions, some with a number. */
static void vkrdma_placement_add(vkrdma_placement_t *placement,
                                 const char *region, size_t bytes)
{
    if (vkrdma_placement_after(region, "vram") ||
        vkrdma_placement_after(region, "local")) {
        placement->video += bytes;
    } else if (vkrdma_placement_after(region, "gtt") ||
               vkrdma_placement_after(region, "cpu") ||
               vkrdma_placement_after(region, "system")) {
        placement->system += bytes;
    }
}

static void
vkrdma_placement_parse(const char *line, vkrdma_drm_client_t *client)
{
    char key[64], value[32], unit[4] = "";
    const char *region;
    size_t i, scale;

    if ((sscanf(line, "drm-client-id: %31s", client->id) == 1) ||
        (sscanf(line, "drm-pdev: %31s", client->pci) == 1) ||
        (sscanf(line, "%63[^:]: %31s %3s", key, value, unit) < 2)) {
        return;
    }

    scale = !strcmp(unit, "MiB") ? UCS_MBYTE :
            !strcmp(unit, "KiB") ? UCS_KBYTE :
                                   1;
    for (i = 0; i < ucs_static_array_size(client->keys); ++i) {
        region = vkrdma_placement_after(key, vkrdma_placement_keys[i]);
        if (region != NULL) {
            client->keys[i].is_present = 1;
            vkrdma_placement_add(&client->keys[i].bytes, region,
                                 strtoull(value, NULL, 10) * scale);
        }
    }
}

static ucs_status_t vkrdma_placement_failed(void)
{
    return ((errno == EMFILE) || (errno == ENFILE)) ? UCS_ERR_EXCEEDS_LIMIT :
                                                      UCS_ERR_UNSUPPORTED;
}

static ucs_status_t
vkrdma_placement_read_fd(const char *name, vkrdma_drm_client_t *client)
{
    char path[64], line[256];
    struct stat file;
    FILE *stream;
    int fd;

    fd = (int)strtol(name, NULL, 10);
    if ((name[0] == '.') || (fstat(fd, &file) != 0) || !S_ISCHR(file.st_mode)) {
        return UCS_ERR_UNSUPPORTED;
    }

    (void)snprintf(path, sizeof(path), VKRDMA_PLACEMENT_DIR "/%d", fd);
    stream = fopen(path, "re");
    if (stream == NULL) {
        return vkrdma_placement_failed();
    }

    *client = (vkrdma_drm_client_t){""};
    while (fgets(line, sizeof(line), stream) != NULL) {
        vkrdma_placement_parse(line, client);
    }

    (void)fclose(stream);
    return (client->keys[0].is_present || client->keys[1].is_present) ?
                   UCS_OK :
                   UCS_ERR_UNSUPPORTED;
}

ucs_status_t
vkrdma_placement_read(const vkrdma_gpu_t *gpu, vkrdma_placement_t *placement)
{
    ucs_status_t status, result = UCS_ERR_UNSUPPORTED;
    ucs_string_set_t counted; /* Several fds may belong to one client */
    const vkrdma_placement_t *bytes;
    vkrdma_drm_client_t client;
    const struct dirent *entry;
    DIR *fds;

    if (gpu->pci[0] == '\0') {
        return UCS_ERR_UNSUPPORTED;
    }

    fds = opendir(VKRDMA_PLACEMENT_DIR);
    if (fds == NULL) {
        return vkrdma_placement_failed();
    }

    *placement = (vkrdma_placement_t){0, 0};
    ucs_string_set_init(&counted);
    while (!vkrdma_is_shortage(result) && ((entry = readdir(fds)) != NULL)) {
        status = vkrdma_placement_read_fd(entry->d_name, &client);
        if (vkrdma_is_shortage(status)) {
            result = status;
        } else if ((status == UCS_OK) && !strcasecmp(client.pci, gpu->pci) &&
                   !ucs_string_set_contains(&counted, client.id)) {
            result = ucs_string_set_add(&counted, client.id);
            bytes  = &client.keys[client.keys[0].is_present ? 0 : 1].bytes;
            placement->video += bytes->video;
            placement->system += bytes->system;
        }
    }

    ucs_string_set_cleanup(&counted);
    closedir(fds);
    return result;
}
