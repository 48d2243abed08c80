/*
 * A preloaded library that changes what UCX learns of the guest's two NICs, and
 * so which protocols and which NIC it chooses. The traffic is as slow as ever.
 *
 *   FABRIC_GBPS=N   the ports report 25, 100 or 400 Gb/s; Soft-RoCE's say 10
 *   FABRIC_GPU=N    the node has three GPUs, 0000:00:01.0, .1 and .3, and the
 *                   address layer shows number N. The first two share a PCI
 *                   switch with rxe0 and rxe1; the last only the host bridge.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEXT(_name) ((__typeof__(_name) *)dlsym(RTLD_NEXT, #_name))

#define PCI_ROOT "/sys/devices/pci0000:00"
#define DEVICES  "/sys/bus/pci/devices/"
#define NICS     "/sys/class/infiniband/"

/* Each borrows the entry in sysfs of a device that every guest has. */
static const struct {
    const char *address;
    const char *nic; /* NULL for a GPU */
    int pci_switch;
} devices[] = {{"0000:00:01.0", NULL, 0},   {"0000:00:01.1", NULL, 1},
               {"0000:00:01.3", NULL, 2},   {"0000:00:02.0", "rxe0", 0},
               {"0000:00:03.0", "rxe1", 1}, {NULL}};

static _Atomic long rate;
static int (*_Atomic real_query_port)(struct ibv_context *, uint8_t,
                                      struct ibv_port_attr *, size_t);

static int query_port(struct ibv_context *context, uint8_t port,
                      struct ibv_port_attr *attr, size_t size)
{
    enum {
        WIDTH_1X  = 1,
        WIDTH_4X  = 2,
        SPEED_EDR = 32,
        SPEED_NDR = 128
    };
    int error = real_query_port(context, port, attr, size);

    if ((rate != 25) && (rate != 100) && (rate != 400)) {
        abort();
    }

    attr->active_width = (rate == 25) ? WIDTH_1X : WIDTH_4X;
    attr->active_speed = (rate == 400) ? SPEED_NDR : SPEED_EDR;
    if (size >= sizeof(*attr)) {
        attr->active_speed_ex = attr->active_speed;
    }
    return error;
}

/* ibv_query_port() is inline, and calls through the context. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(ibv_open_device) *next = NEXT(ibv_open_device);
    const char *gbps                  = getenv("FABRIC_GBPS");
    struct ibv_context *context;

    if (next == NULL) {
        next = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD),
                     "ibv_open_device");
    }

    context = next(device);
    if ((context != NULL) && (gbps != NULL)) {
        rate                               = strtol(gbps, NULL, 10);
        real_query_port                    = verbs_get_ctx(context)->query_port;
        verbs_get_ctx(context)->query_port = query_port;
    }
    return context;
}

/* As on the guest's kernel, which is too old for it; UCX then asks the port. */
int ibv_query_port_speed(struct ibv_context *context, uint32_t port,
                         uint64_t *speed)
{
    return errno = EOPNOTSUPP;
}

static int
is_faked(const char *path, const char *dir, const char *name, const char *rest)
{
    char wanted[64];

    return (getenv("FABRIC_GPU") != NULL) && (name != NULL) &&
           (snprintf(wanted, sizeof(wanted), "%s%s%s", dir, name, rest) > 0) &&
           (strcmp(path, wanted) == 0);
}

char *realpath(const char *name, char *resolved)
{
    for (int i = 0; (resolved != NULL) && (devices[i].address != NULL); ++i) {
        if (is_faked(name, DEVICES, devices[i].address, "")) {
            snprintf(resolved, PATH_MAX, PCI_ROOT "/0000:00:1%d.0/%s",
                     devices[i].pci_switch, devices[i].address);
            return resolved;
        } else if (is_faked(name, NICS, devices[i].nic, "")) {
            snprintf(resolved, PATH_MAX, PCI_ROOT "/%s/infiniband/%s",
                     devices[i].address, devices[i].nic);
            return resolved;
        }
    }
    return NEXT(realpath)(name, resolved);
}

FILE *fopen(const char *filename, const char *modes)
{
    static char display_class[] = "0x030200\n";

    for (int i = 0; devices[i].nic == NULL; ++i) {
        if (is_faked(filename, DEVICES, devices[i].address, "/class")) {
            return fmemopen(display_class, strlen(display_class), "r");
        }
    }
    return NEXT(fopen)(filename, modes);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): what fortified programs call */
char *__realpath_chk(const char *path, char *resolved, size_t size)
{
    return realpath(path, resolved);
}
