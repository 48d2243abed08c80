/*
 * Loads libibverbs, opens the node's RDMA devices, and registers memory on them
 * as UCX's ib domain would. The devices stay open until the process ends.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/verbs.h"

#include "base/tls.h"
#include "nic/peermem.h"

#include <ucs/config/parser.h>
#include <ucs/sys/string.h>

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* UCX's UCT_IB_MEM_ACCESS_FLAGS. */
#define VKRDMA_VERBS_FULL_ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* What UCX's own settings say about the NICs that it will use. */
typedef struct vkrdma_nic_settings {
    ucs_config_allow_list_t devices;
    ucs_ternary_auto_value_t gpu_direct;
    ucs_ternary_auto_value_t fork_init;
} vkrdma_nic_settings_t;

/* The table is not registered: UCX lists these settings itself. */
static ucs_config_field_t vkrdma_nic_ucp_table[] = {
        {"NET_DEVICES", "all", "", ucs_offsetof(vkrdma_nic_settings_t, devices),
         UCS_CONFIG_TYPE_ALLOW_LIST},
        {"IB_GPU_DIRECT_RDMA", "try", "",
         ucs_offsetof(vkrdma_nic_settings_t, gpu_direct),
         UCS_CONFIG_TYPE_TERNARY},
        {"IB_FORK_INIT", "try", "",
         ucs_offsetof(vkrdma_nic_settings_t, fork_init),
         UCS_CONFIG_TYPE_TERNARY},
        {.name = NULL}};

UCS_CONFIG_DECLARE_TABLE(vkrdma_nic_ucp_table, "UCX's NICs", NULL,
                         vkrdma_nic_settings_t)

vkrdma_verbs_t vkrdma_verbs;

static vkrdma_verbs_device_t vkrdma_verbs_devices[VKRDMA_NIC_MAX];
static unsigned vkrdma_verbs_device_count;


/* The global scope comes first, as it does when UCX's own calls are bound. */
static void *vkrdma_verbs_symbol(void *library, const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);

    return (symbol != NULL) ? symbol : dlsym(library, name);
}

#define VKRDMA_VERBS_FIND(_name) \
    ((vkrdma_verbs._name = vkrdma_verbs_symbol(library, #_name)) != NULL)
#define VKRDMA_VERBS_AND_FIND(_name) &&VKRDMA_VERBS_FIND(_name)

static int vkrdma_verbs_load(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);

    if ((library != NULL) VKRDMA_VERBS_FUNCTIONS(VKRDMA_VERBS_AND_FIND)) {
        (void)VKRDMA_VERBS_FIND(ibv_reg_dmabuf_mr);
        return 1;
    }

    vkrdma_diag("cannot use the RDMA devices: %s: install rdma-core",
                dlerror());
    return 0;
}

struct ibv_mr *vkrdma_verbs_register(const vkrdma_verbs_device_t *device,
                                     const vkrdma_offer_t *offer, int rights)
{
    if ((device->pd != NULL) && (offer->fd < 0)) {
        return vkrdma_verbs.ibv_reg_mr(device->pd, offer->address,
                                       offer->length, rights);
    } else if ((device->pd != NULL) &&
               (vkrdma_verbs.ibv_reg_dmabuf_mr != NULL)) {
        return vkrdma_verbs.ibv_reg_dmabuf_mr(device->pd, offer->fd_offset,
                                              offer->length,
                                              vkrdma_verbs_iova(offer),
                                              offer->fd, rights);
    }

    errno = EOPNOTSUPP;
    return NULL;
}

int vkrdma_verbs_try_register(const vkrdma_nic_t *nic,
                              const vkrdma_offer_t *offer)
{
    const vkrdma_verbs_device_t *device =
            ucs_derived_of(nic, const vkrdma_verbs_device_t);
    struct ibv_mr *mr = vkrdma_verbs_register(device, offer,
                                              device->ucx_access);

    if (mr == NULL) {
        return vkrdma_verbs_errno();
    }

    vkrdma_verbs.ibv_dereg_mr(mr);
    return 0;
}

/* UCX asks a NIC for all that it grants to host memory. EFA has no atomics, and
 * its older models have no RDMA write or read. */
static void vkrdma_verbs_probe_access(vkrdma_verbs_device_t *device)
{
    static const int optional[] = {IBV_ACCESS_REMOTE_ATOMIC,
                                   IBV_ACCESS_REMOTE_WRITE,
                                   IBV_ACCESS_REMOTE_READ};
    vkrdma_offer_t page         = {.length = getpagesize(), .fd = -1};
    size_t i;

    device->ucx_access = VKRDMA_VERBS_FULL_ACCESS;
    if (posix_memalign(&page.address, page.length, page.length) != 0) {
        return;
    }

    for (i = 0;
         (i < ucs_static_array_size(optional)) &&
         (vkrdma_verbs_try_register(&device->super, &page) == EOPNOTSUPP);
         ++i) {
        device->ucx_access &= ~optional[i];
    }

    free(page.address);
}

/* A driver that knows dma-bufs finds fault with the fd, unless it first finds
 * fault with the access. */
static const char *
vkrdma_verbs_probe_dmabuf(const vkrdma_verbs_device_t *device,
                          const vkrdma_nic_settings_t *settings)
{
    struct ibv_mr *mr;

    if (settings->gpu_direct == UCS_NO) {
        return "UCX_IB_GPU_DIRECT_RDMA is off; unset it";
    }

    if (vkrdma_verbs.ibv_reg_dmabuf_mr != NULL) {
        mr = vkrdma_verbs.ibv_reg_dmabuf_mr(device->pd, 0, getpagesize(), 0, -1,
                                            device->ucx_access);
        if (mr != NULL) {
            vkrdma_verbs.ibv_dereg_mr(mr);
            return NULL;
        } else if (errno == EBADF) {
            return NULL;
        }
    }

    return "it has no dma-buf support, which needs Linux 5.12, rdma-core 34 "
           "and a driver such as mlx5 or efa";
}

/* Whether UCX_NET_DEVICES leaves in a port. When in doubt a NIC counts as used:
 * a needless trial is cheap, and a missed one is not. */
static int vkrdma_verbs_port_is_allowed(const ucs_config_allow_list_t *list,
                                        const char *device, unsigned port)
{
    int is_listed = 0;
    char name[128];
    char **entry;

    if (list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) {
        return 1;
    }

    ucs_snprintf_safe(name, sizeof(name), "%s:%u", device, port);
    ucs_carray_for_each (entry, list->array.names, list->array.count) {
        /* From UCX 1.22 a name may stand for several, as in mlx5_[0-3]:1 */
        if (strchr(*entry, '[') != NULL) {
            return 1;
        }

        is_listed |= !strcmp(*entry, name) || !strcmp(*entry, device);
    }

    return is_listed == (list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW);
}

/* Returns why UCX uses no port. Prefers one that it does use. */
static const char *vkrdma_verbs_find_port(vkrdma_verbs_device_t *device,
                                          unsigned port_count,
                                          const vkrdma_nic_settings_t *settings)
{
    struct ibv_port_attr attr = {0};
    unsigned port;

    for (port = 1; port <= port_count; ++port) {
        if ((vkrdma_verbs.ibv_query_port(device->context, port,
                                         (void *)&attr) != 0) ||
            (attr.state != IBV_PORT_ACTIVE)) {
            continue;
        }

        device->port = port;
        if (vkrdma_verbs_port_is_allowed(&settings->devices, device->super.name,
                                         port)) {
            device->super.port = port;
            return NULL;
        }
    }

    return (device->port == 0) ? "no port is active" :
                                 "UCX_NET_DEVICES leaves it out";
}

static void
vkrdma_verbs_find_pci(const struct ibv_device *ibv_device, vkrdma_nic_t *nic)
{
    char link[PATH_MAX], path[PATH_MAX];

    ucs_snprintf_safe(link, sizeof(link), "%s/device", ibv_device->ibdev_path);
    if ((realpath(link, path) != NULL) && (strstr(path, "/pci") != NULL) &&
        (strchr(ucs_basename(path), ':') != NULL)) {
        ucs_strncpy_safe(nic->pci, ucs_basename(path), sizeof(nic->pci));
    }
}

/* Returns why UCX leaves the device alone, or NULL. */
static const char *vkrdma_verbs_open(vkrdma_verbs_device_t *device,
                                     struct ibv_device *ibv_device,
                                     const vkrdma_nic_settings_t *settings)
{
    vkrdma_nic_t *nic = &device->super;
    struct ibv_device_attr attr;
    const char *unused;

    ucs_strncpy_safe(nic->name, ibv_device->name, sizeof(nic->name));
    vkrdma_verbs_find_pci(ibv_device, nic);
    nic->no_dmabuf = "it is not open";
    if (ibv_device->transport_type == IBV_TRANSPORT_IWARP) {
        return "UCX does not run on iWARP";
    }

    device->context = vkrdma_verbs.ibv_open_device(ibv_device);
    if (device->context == NULL) {
        return "it does not open; check the rights to /dev/infiniband";
    }

    if ((vkrdma_verbs.ibv_query_device(device->context, &attr) != 0) ||
        ((device->pd = vkrdma_verbs.ibv_alloc_pd(device->context)) == NULL)) {
        vkrdma_verbs.ibv_close_device(device->context);
        return "it gives no protection domain; see the kernel's log";
    }

    ucs_snprintf_safe(nic->model, sizeof(nic->model),
                      "vendor 0x%x, part %u, firmware %s", attr.vendor_id,
                      attr.vendor_part_id, attr.fw_ver);
    device->max_reads = ucs_min(ucs_min(attr.max_qp_rd_atom, 16),
                                attr.max_qp_init_rd_atom);
    vkrdma_verbs_probe_access(device);
    nic->lacks_atomics = !(device->ucx_access & IBV_ACCESS_REMOTE_ATOMIC);
    nic->no_dmabuf     = vkrdma_verbs_probe_dmabuf(device, settings);
    nic->native_types  = (settings->gpu_direct != UCS_NO) ?
                                 vkrdma_peermem_types() :
                                 0;
    unused = vkrdma_verbs_find_port(device, attr.phys_port_cnt, settings);

    /* Names and aliases are a family and then, at most, '_' or ':' and more */
    return vkrdma_tls_allows("@(ib|rc|dc|ud|srd|gga)?([_:]*)", "ib") ?
                   unused :
                   "UCX_TLS has no RDMA transport";
}

static void vkrdma_verbs_open_all(void)
{
    vkrdma_nic_settings_t settings;
    vkrdma_verbs_device_t *device;
    struct ibv_device **list;
    int count = 0;

    if ((access("/dev/infiniband", F_OK) != 0) || !vkrdma_verbs_load() ||
        (ucs_config_parser_fill_opts(&settings,
                                     UCS_CONFIG_GET_TABLE(vkrdma_nic_ucp_table),
                                     UCS_DEFAULT_ENV_PREFIX, 1) != UCS_OK)) {
        return;
    }

    /* UCX's own call would fail after our first registration */
    if (settings.fork_init != UCS_NO) {
        vkrdma_verbs.ibv_fork_init();
    }

    list = vkrdma_verbs.ibv_get_device_list(&count);
    if (list != NULL) {
        while ((int)vkrdma_verbs_device_count <
               ucs_min(count, VKRDMA_NIC_MAX)) {
            device = &vkrdma_verbs_devices[vkrdma_verbs_device_count];
            device->super.unused = vkrdma_verbs_open(
                    device, list[vkrdma_verbs_device_count++], &settings);
        }

        vkrdma_verbs.ibv_free_device_list(list);
    }

    ucs_config_parser_release_opts(&settings, vkrdma_nic_ucp_table);
}

const vkrdma_verbs_device_t *vkrdma_verbs_device_at(unsigned index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_verbs_open_all);
    return (index < vkrdma_verbs_device_count) ? &vkrdma_verbs_devices[index] :
                                                 NULL;
}
