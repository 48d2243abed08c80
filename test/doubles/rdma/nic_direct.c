/*
 * The NIC double's Direct NICs: a second PCI function of the NIC lies under one
 * bridge with a GPU. UCX's own topology code matches the two, from made-up
 * paths of sysfs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#undef _FORTIFY_SOURCE

#include "nic_parts.h"

#include <ucs/sys/topo/base/topo.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The PCI buses of number 0 of each; the CUDA double's GPUs start at 0xc0. */
#define NIC_BUS    0x10
#define DIRECT_BUS 0xb0
#define GPU_BUS    0xc0

#define IB_PREFIX  "/sys/class/infiniband/rxe"
#define PCI_PREFIX "/sys/bus/pci/devices/0000:"

static int is_direct(const char *name)
{
    const char *names = getenv("NIC_DOUBLE_DIRECT");

    return (names != NULL) && (strstr(names, name) != NULL);
}

static int number_of(const char *name)
{
    return name[strlen("rxe")] - '0';
}

/* The bus of the PCI device that a path of sysfs stands for, or -1. */
static int bus_of(const char *path)
{
    if (getenv("NIC_DOUBLE_DIRECT") == NULL) {
        return -1;
    } else if (strncmp(path, IB_PREFIX, strlen(IB_PREFIX)) == 0) {
        return NIC_BUS + (path[strlen(IB_PREFIX)] - '0');
    } else if (strncmp(path, PCI_PREFIX, strlen(PCI_PREFIX)) == 0) {
        return (int)strtol(path + strlen(PCI_PREFIX), NULL, 16);
    }

    return -1;
}

static char *path_of(int bus, char *buffer)
{
    int bridge = (bus >= DIRECT_BUS) ? (0xa0 + (bus % 16)) : (bus + 0x10);

    snprintf(buffer, PATH_MAX,
             "/sys/devices/pci0000:%02x/0000:%02x:00.0/0000:%02x:00.0", bridge,
             bridge, bus);
    return buffer;
}

char *realpath(const char *name, char *resolved)
{
    int bus = (resolved != NULL) ? bus_of(name) : -1;

    return (bus >= 0) ? path_of(bus, resolved) : REAL(realpath)(name, resolved);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): what fortified programs call */
char *__realpath_chk(const char *path, char *resolved, size_t size)
{
    return realpath(path, resolved);
}

static ucs_sys_device_t device_at(void *libucs, int bus)
{
    __typeof__(ucs_topo_find_device_by_bus_id) *find =
            dlsym(libucs, "ucs_topo_find_device_by_bus_id");
    ucs_sys_device_t sys_dev;

    if (find(&(ucs_sys_bus_id_t){.bus = bus}, &sys_dev) != UCS_OK) {
        abort();
    }

    return sys_dev;
}

/* UCX's ib domain asks this of each NIC. Its mlx5 domain then adds the second
 * function, which the generic domain of Soft-RoCE does not know of. */
ucs_sys_device_t ucs_topo_get_sysfs_dev(const char *dev_name,
                                        const char *sysfs_path,
                                        unsigned name_priority)
{
    void *libucs = dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(ucs_topo_get_sysfs_dev) *real = dlsym(libucs, __func__);
    ucs_status_t (*set_aux)(ucs_sys_device_t, ucs_sys_device_t) =
            dlsym(libucs, "ucs_topo_sys_device_set_sys_dev_aux");
    ucs_sys_device_t sys_dev;

    if ((getenv("NIC_DOUBLE_DIRECT") == NULL) ||
        (strncmp(dev_name, "rxe", strlen("rxe")) != 0)) {
        return real(dev_name, sysfs_path, name_priority);
    }

    sys_dev = device_at(libucs, NIC_BUS + number_of(dev_name));
    if (is_direct(dev_name) && (set_aux != NULL)) {
        set_aux(sys_dev, device_at(libucs, DIRECT_BUS + number_of(dev_name)));
    }

    return sys_dev;
}

int nic_direct_reaches(const struct ibv_device *device, int gpu_bus)
{
    return is_direct(device->name) &&
           (gpu_bus == (GPU_BUS + number_of(device->name))) &&
           (getenv("NIC_DOUBLE_DIRECT_FAILS") == NULL);
}
