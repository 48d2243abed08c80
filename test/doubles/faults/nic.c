/*
 * Tells the kernel's double of each dma-buf that a NIC registers. It is
 * preloaded ahead of the NIC double, which does the registering.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "kernel.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>

FAULTS_EXPORT struct ibv_mr *
ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                  uint64_t iova, int fd, int access)
{
    __typeof__(ibv_reg_dmabuf_mr) *next = dlsym(RTLD_NEXT, __func__);
    struct ibv_mr *mr;

    if (next == NULL) {
        errno = EOPNOTSUPP;
        return NULL;
    }

    mr = next(pd, offset, length, iova, fd, access);
    if (mr != NULL) {
        faults_kernel_attach(fd, pd->context->device->name);
    }

    return mr;
}
