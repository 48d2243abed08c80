/*
 * The GPUs in UCX's table of system devices, from which UCP picks the NIC that
 * is nearest to a buffer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_topo.h"

#include "vk_rdma_version.h"

#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

static int uct_vk_rdma_topo_is_gpu(const char *class_path)
{
    static const char display[] = "0x03";
    FILE *file                  = fopen(class_path, "re");
    char class[sizeof(display)];
    int found;

    if (file == NULL) {
        return 0;
    }

    found = (fgets(class, sizeof(class), file) != NULL) &&
            (strcmp(class, display) == 0);
    fclose(file);
    return found;
}

/* UCP looks a peer's number for its GPU up in this process's table, and caches
 * the distances to the NICs under it. Were GPUs entered on first use, each
 * rank's own would get the same number, and a rank would take the distances of
 * its own GPU for those of its peer's. glob() sorts, so all ranks agree. */
void uct_vk_rdma_topo_init(void)
{
    ucs_sys_device_t sys_dev;
    glob_t classes;
    size_t i;

    if (glob("/sys/bus/pci/devices/*/class", 0, NULL, &classes) != 0) {
        return;
    }

    for (i = 0; i < classes.gl_pathc; ++i) {
        if (uct_vk_rdma_topo_is_gpu(classes.gl_pathv[i])) {
            (void)ucs_topo_find_device_by_bdf_name(
                    basename(dirname(classes.gl_pathv[i])), &sys_dev);
        }
    }
    globfree(&classes);
}

/* From UCX 1.22 one PCI address can have several devices, and cuda_copy serves
 * only the one that it made. So take the first, if there is one already. */
static ucs_sys_device_t uct_vk_rdma_topo_find(const char *pci)
{
    ucs_sys_bus_id_t ours, other;
    ucs_sys_device_t sys_dev, i;

    if ((pci[0] == '\0') ||
        (ucs_topo_find_device_by_bdf_name(pci, &sys_dev) != UCS_OK) ||
        (ucs_topo_get_device_bus_id(sys_dev, &ours) != UCS_OK)) {
        return UCS_SYS_DEVICE_ID_UNKNOWN;
    }

    for (i = 0; i < sys_dev; ++i) {
        if ((ucs_topo_get_device_bus_id(i, &other) == UCS_OK) &&
            (other.domain == ours.domain) && (other.bus == ours.bus) &&
            (other.slot == ours.slot) && (other.function == ours.function)) {
            break;
        }
    }
    return i;
}

/* A Direct NIC has a PCIe link of its own to a GPU, its "sibling" to UCX. */
static int
uct_vk_rdma_topo_is_sibling(const vkrdma_nic_t *nic, ucs_sys_device_t gpu_dev)
{
    ucs_sys_device_t nic_dev = uct_vk_rdma_topo_find(nic->pci);

    return (nic_dev != UCS_SYS_DEVICE_ID_UNKNOWN) &&
           UCT_VK_RDMA_IS_SIBLING(nic_dev, gpu_dev);
}

/* Once a GPU has a Direct NIC, UCP lets no other Direct NIC carry its memory,
 * not even staged. If that NIC is left out, the GPU's place must stay untold.
 */
static ucs_sys_device_t uct_vk_rdma_topo_place(const vkrdma_gpu_t *gpu)
{
    ucs_sys_device_t sys_dev = uct_vk_rdma_topo_find(gpu->pci);
    const vkrdma_nic_t *nic;
    unsigned i;

    if ((sys_dev == UCS_SYS_DEVICE_ID_UNKNOWN) ||
        !UCT_VK_RDMA_FIND_SIBLING(sys_dev)) {
        return sys_dev;
    }

    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        if ((nic->unused != NULL) &&
            uct_vk_rdma_topo_is_sibling(nic, sys_dev)) {
            vkrdma_diag("%s has a link of its own to %s, but %s", nic->name,
                        gpu->name, nic->unused);
            return UCS_SYS_DEVICE_ID_UNKNOWN;
        }
    }
    return sys_dev;
}

ucs_sys_device_t uct_vk_rdma_topo_device(const vkrdma_gpu_t *gpu)
{
    static atomic_int known[VKRDMA_GPU_MAX]; /* The device + 1 */

    if (ucs_unlikely(known[gpu->index] == 0)) {
        known[gpu->index] = uct_vk_rdma_topo_place(gpu) + 1;
    }
    return known[gpu->index] - 1;
}

int uct_vk_rdma_topo_is_direct(const vkrdma_nic_t *nic, const vkrdma_gpu_t *gpu)
{
    return (nic != NULL) &&
           uct_vk_rdma_topo_is_sibling(nic, uct_vk_rdma_topo_device(gpu));
}
