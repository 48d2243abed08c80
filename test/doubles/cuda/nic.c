/*
 * The double's dealings with a NIC: dma-bufs, and the visibility of its writes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../rdma/nic_double.h"
#include "double.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>

/* CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE, from CUDA 12.8 */
#define DOUBLE_MAPPING_PCIE 1ull

/* For each device: whether a NIC has written, and the scope that sees it. */
static struct {
    int written;
    unsigned scope;
} nic_writes[DOUBLE_DEVICES];

/* List the pieces of a range. Returns 0 unless all of it is mapped. */
static int
double_list(CUdeviceptr pointer, size_t size, struct udmabuf_create_list *list)
{
    const double_mapping_t *mapping;
    size_t offset, length;

    for (; size > 0; pointer += length, size -= length) {
        mapping = double_find(pointer);
        if ((mapping == NULL) || (mapping->kind > DOUBLE_VMM)) {
            return 0;
        }

        offset = pointer - mapping->base;
        length = DOUBLE_ROUND(mapping->size, getpagesize()) - offset;
        length = (length < size) ? length : size;
        list->list[list->count++] = (struct udmabuf_create_item){
                .memfd  = mapping->pages->fd,
                .offset = mapping->pages->offset + offset,
                .size   = length};
    }

    return 1;
}

/* A real dma-buf where the kernel can make one; else a file of its size. */
static int double_dmabuf(struct udmabuf_create_list *list, size_t size)
{
    int device = open("/dev/udmabuf", O_RDWR | O_CLOEXEC);
    int fd     = -1;

    if (device >= 0) {
        fd = ioctl(device, UDMABUF_CREATE_LIST, list);
        close(device);
    }

    if (fd < 0) {
        fd = memfd_create("cuda-double-dmabuf", 0);
        if (ftruncate(fd, (off_t)size) != 0) {
            abort();
        }
    }

    return fd;
}

CUresult cuMemGetHandleForAddressRange(void *fd_p, CUdeviceptr pointer,
                                       size_t size, CUmemRangeHandleType type,
                                       unsigned long long flags)
{
    const double_mapping_t *mapping;
    struct udmabuf_create_list *list;
    int fd;

    DOUBLE_ENTER();
    mapping = double_find(pointer);
    DOUBLE_VALID((mapping != NULL) && (mapping->kind <= DOUBLE_VMM) &&
                 (((pointer | size) % getpagesize()) == 0));
    DOUBLE_NEED((flags == 0) || ((flags == DOUBLE_MAPPING_PCIE) &&
                                 (getenv("NIC_DOUBLE_DIRECT") != NULL)),
                NOT_SUPPORTED);
    DOUBLE_NEED(mapping->pages->properties.allocFlags.compressionType == 0,
                UNKNOWN);

    list = calloc(1, sizeof(*list) + (((size / DOUBLE_PAGE) + 2) *
                                      sizeof(*list->list)));
    fd   = double_list(pointer, size, list) ? double_dmabuf(list, size) : -1;
    free(list);
    if (fd < 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }

    if (flags == DOUBLE_MAPPING_PCIE) {
        nic_double_find()->map_by_pcie(fd, DOUBLE_PCI_BUS + mapping->device);
    }

    *(int *)fd_p = fd;
    return CUDA_SUCCESS;
}

CUGPUDirectRDMAWritesOrdering double_native_ordering(int device)
{
    return (device == 0) ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER :
                           CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE;
}

/* For tests, since the NIC double's writes land at once. */
void cuda_double_nic_wrote(int device)
{
    DOUBLE_LOCK();
    nic_writes[device].written = 1;
    nic_writes[device].scope   = double_native_ordering(device);
}

int double_misses_nic_writes(int reader, int device)
{
    return nic_writes[device].written &&
           (nic_writes[device].scope <
            ((reader == device) ?
                     CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER :
                     CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES));
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope)
{
    DOUBLE_ENTER();
    if (nic_writes[double_context()->device].scope < scope) {
        nic_writes[double_context()->device].scope = scope;
    }

    return CUDA_SUCCESS;
}
