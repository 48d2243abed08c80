/*
 * The fault layer's account of memory, its limits, and the drivers' rules for
 * importing and mapping it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "kernel.h"
#include "manner.h"

#include <linux/magic.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

typedef struct {
    VkDeviceMemory handle;
    VkDevice device;
    size_t size;
    uint32_t type;
    atomic_size_t *account; /* NULL for the application's host memory */
    int is_shared;
    int is_dmabuf; /* Underneath, whatever handle type is asked of it */
    int is_dedicated;
    int has_address; /* By VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT */
    ino_t inode;     /* Of its fds; 0 before the first */
    size_t mapped;
    faults_object_t *object; /* NULL for an import */
} faults_memory_t;

typedef struct {
    const faults_memory_t *memory;
    int is_refused;
} faults_import_t;

/* A VkMemoryAllocateInfo for lavapipe, and its chain. */
typedef struct {
    VkMemoryAllocateInfo info;
    VkExportMemoryAllocateInfo export;
    VkImportMemoryFdInfoKHR import;
} faults_request_t;

static pthread_mutex_t faults_memory_lock = PTHREAD_MUTEX_INITIALIZER;
static void *faults_memories; /* A search tree */

static int faults_memory_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(VkDeviceMemory));
}

static faults_memory_t *faults_memory_find(VkDeviceMemory handle)
{
    faults_memory_t **found, *memory;

    pthread_mutex_lock(&faults_memory_lock);
    found  = tfind(&handle, &faults_memories, faults_memory_compare);
    memory = (found != NULL) ? *found : NULL;
    pthread_mutex_unlock(&faults_memory_lock);

    if (memory == NULL) {
        faults_invalid("not a live VkDeviceMemory");
        abort();
    }

    return memory;
}

static int faults_exceeds(size_t used, size_t more, size_t limit)
{
    int exceeds = (limit != 0) && ((used + more) > limit);

    faults.refusals += exceeds;
    return exceeds;
}

static uint32_t faults_buffer_types(void)
{
    return (faults_manner() != NULL) ? faults_manner()->buffer_types : 1;
}

void faults_GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                        VkMemoryRequirements *needs)
{
    faults_below.GetBufferMemoryRequirements(device, buffer, needs);
    needs->memoryTypeBits = faults_buffer_types();
}

void faults_GetBufferMemoryRequirements2(
        VkDevice device, const VkBufferMemoryRequirementsInfo2 *info,
        VkMemoryRequirements2 *needs)
{
    faults_below.GetBufferMemoryRequirements2(device, info, needs);
    needs->memoryRequirements.memoryTypeBits = faults_buffer_types();
}

VkResult faults_GetMemoryHostPointerPropertiesEXT(
        VkDevice device, VkExternalMemoryHandleTypeFlagBits type,
        const void *pointer, VkMemoryHostPointerPropertiesEXT *properties)
{
    VkResult result;

    if (faults_strike("vkGetMemoryHostPointerPropertiesEXT")) {
        return VK_ERROR_INVALID_EXTERNAL_HANDLE;
    }

    result = faults_below.GetMemoryHostPointerPropertiesEXT(device, type,
                                                            pointer,
                                                            properties);
    if (faults_manner() != NULL) {
        properties->memoryTypeBits = faults_manner()->host_pointer_types;
    }

    return result;
}

static ino_t faults_inode(int fd)
{
    struct stat file;

    return (fstat(fd, &file) == 0) ? file.st_ino : 0;
}

static faults_memory_t
faults_memory_describe(VkDevice device, const VkMemoryAllocateInfo *info)
{
    const VkImportMemoryFdInfoKHR *import = faults_chain_find(
            info, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR);
    const VkExportMemoryAllocateInfo *export = faults_chain_find(
            info, VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO);
    const VkMemoryAllocateFlagsInfo *flags = faults_chain_find(
            info, VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
    faults_memory_t memory                         = {.device  = device,
                                                      .size    = info->allocationSize,
                                                      .type    = info->memoryTypeIndex,
                                                      .account = &faults.allocated};
    const VkMemoryDedicatedAllocateInfo *dedicated = faults_chain_find(
            info, VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO);
    struct statfs kind;

    memory.is_dedicated = (dedicated != NULL) &&
                          (dedicated->buffer != VK_NULL_HANDLE);
    memory.is_shared   = (import != NULL) || (export != NULL);
    memory.has_address = (flags != NULL) &&
                         (flags->flags & VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT);
    if (import != NULL) {
        memory.account   = &faults.imported;
        memory.inode     = faults_inode(import->fd);
        memory.is_dmabuf = (fstatfs(import->fd, &kind) == 0) &&
                           (kind.f_type == DMA_BUF_MAGIC);
    } else if (export != NULL) {
        memory.is_dmabuf = !!(export->handleTypes & FAULTS_DMA_BUF);
    } else if (faults_chain_find(
                       info,
                       VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT)) {
        memory.account = NULL;
    }

    memory.is_dmabuf &= (faults_mesa() != NULL);
    return memory;
}

/* The validation layer's own checks of this go by the fd's number, so the tests
 * turn them off. NVIDIA's driver allows what they forbid. */
static void faults_import_check(const faults_memory_t *import,
                                const faults_memory_t *origin)
{
    if (faults_setting_is("FAULTS_GPU", "nvidia")) {
        return;
    }

    if ((import->size != origin->size) || (import->type != origin->type)) {
        faults_invalid("an import differs from its export in size or type");
    }
    if (import->is_dedicated != origin->is_dedicated) {
        faults_invalid("an import differs from its export in its dedication");
    }
}

/* A device of ANV has one object for all imports of a buffer, and for its
 * allocation too. anv_device_import_bo() wants them to agree on the flag for
 * device addresses. */
static void faults_import_compare(const void *node, VISIT visit, void *arg)
{
    const faults_memory_t *other = *(faults_memory_t *const *)node;
    faults_import_t *import      = arg;

    if (((visit != leaf) && (visit != postorder)) ||
        (other->inode != import->memory->inode)) {
        return;
    }

    if (other->account == &faults.allocated) {
        faults_import_check(import->memory, other);
    }

    import->is_refused |= (faults_mesa() != NULL) &&
                          faults_mesa()->one_address_flag &&
                          (other->device == import->memory->device) &&
                          (other->has_address != import->memory->has_address);
}

/* Hold an import against what this process has of the same buffer. */
static int faults_import_is_refused(const faults_memory_t *memory)
{
    faults_import_t import = {memory, 0};

    if (memory->inode != 0) {
        pthread_mutex_lock(&faults_memory_lock);
        twalk_r(faults_memories, faults_import_compare, &import);
        pthread_mutex_unlock(&faults_memory_lock);
    }

    return import.is_refused;
}

/* Lavapipe's memory is a dma-buf or has an opaque fd, never both. It needs
 * nothing else of the chain. */
static const VkMemoryAllocateInfo *
faults_memory_request(const VkMemoryAllocateInfo *info, int is_dmabuf,
                      faults_request_t *real)
{
    const VkImportMemoryFdInfoKHR *import = faults_chain_find(
            info, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR);

    real->info                 = *info;
    real->info.memoryTypeIndex = 0;
    if (is_dmabuf && (import != NULL)) {
        real->import     = (VkImportMemoryFdInfoKHR){import->sType, NULL,
                                                     FAULTS_DMA_BUF, import->fd};
        real->info.pNext = &real->import;
    } else if (is_dmabuf) {
        real->export = (VkExportMemoryAllocateInfo){
                VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL,
                FAULTS_DMA_BUF};
        real->info.pNext = &real->export;
    }

    return &real->info;
}

VkResult faults_AllocateMemory(VkDevice device,
                               const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator,
                               VkDeviceMemory *handle_p)
{
    faults_memory_t wanted = faults_memory_describe(device, info);
    faults_memory_t *memory;
    faults_request_t real;
    VkResult result;

    if (faults_import_is_refused(&wanted)) {
        return VK_ERROR_INVALID_EXTERNAL_HANDLE;
    }

    if (faults_strike("vkAllocateMemory") ||
        ((wanted.account == &faults.allocated) &&
         faults_exceeds(faults.allocated, wanted.size, faults.memory_limit)) ||
        ((memory = malloc(sizeof(*memory))) == NULL)) {
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }

    info   = faults_memory_request(info, wanted.is_dmabuf, &real);
    result = faults_below.AllocateMemory(device, info, allocator, handle_p);
    if (result != VK_SUCCESS) {
        free(memory);
        return result;
    }

    *memory        = wanted;
    memory->handle = *handle_p;
    ++faults.objects;
    if (memory->account != NULL) {
        *memory->account += memory->size;
    }
    if (memory->account == &faults.allocated) {
        memory->object = faults_object_new(memory->size, memory->type);
    }

    pthread_mutex_lock(&faults_memory_lock);
    tsearch(memory, &faults_memories, faults_memory_compare);
    pthread_mutex_unlock(&faults_memory_lock);
    return VK_SUCCESS;
}

void faults_FreeMemory(VkDevice device, VkDeviceMemory handle,
                       const VkAllocationCallbacks *allocator)
{
    faults_memory_t *memory;

    if (handle == VK_NULL_HANDLE) {
        return;
    }

    memory = faults_memory_find(handle);
    pthread_mutex_lock(&faults_memory_lock);
    tdelete(memory, &faults_memories, faults_memory_compare);
    pthread_mutex_unlock(&faults_memory_lock);

    faults_object_free(memory->object);
    faults_below.FreeMemory(device, handle, allocator);
    --faults.objects;
    faults.mapped -= memory->mapped;
    if (memory->account != NULL) {
        *memory->account -= memory->size;
    }

    free(memory);
}

VkResult faults_GetMemoryFdKHR(VkDevice device,
                               const VkMemoryGetFdInfoKHR *info, int *fd_p)
{
    faults_memory_t *memory   = faults_memory_find(info->memory);
    VkMemoryGetFdInfoKHR real = *info;
    VkResult result;

    if (memory->is_dmabuf) {
        real.handleType = FAULTS_DMA_BUF;
    }

    result = faults_strike("vkGetMemoryFdKHR") ?
                     VK_ERROR_TOO_MANY_OBJECTS :
                     faults_below.GetMemoryFdKHR(device, &real, fd_p);
    if (result == VK_SUCCESS) {
        pthread_mutex_lock(&faults_memory_lock);
        memory->inode = faults_inode(*fd_p);
        pthread_mutex_unlock(&faults_memory_lock);
        faults_object_export(memory->object, *fd_p);
    }

    return result;
}

VkResult faults_MapMemory(VkDevice device, VkDeviceMemory handle,
                          VkDeviceSize offset, VkDeviceSize size,
                          VkMemoryMapFlags flags, void **data_p)
{
    faults_memory_t *memory = faults_memory_find(handle);
    size_t counted          = memory->is_shared ? memory->size : 0;
    VkResult result;

    if (!(faults_type_flags(memory->type) &
          VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT)) {
        faults_invalid("the memory is not host-visible");
        return VK_ERROR_MEMORY_MAP_FAILED;
    }

    if (faults_strike("vkMapMemory") ||
        faults_type_is_compressed(memory->type) ||
        ((counted > 0) &&
         faults_exceeds(faults.mapped, counted, faults.map_limit))) {
        return VK_ERROR_MEMORY_MAP_FAILED;
    }

    result = faults_below.MapMemory(device, handle, offset, size, flags,
                                    data_p);
    if (result == VK_SUCCESS) {
        memory->mapped = counted;
        faults.mapped += counted;
    }

    return result;
}

void faults_UnmapMemory(VkDevice device, VkDeviceMemory handle)
{
    faults_memory_t *memory = faults_memory_find(handle);

    faults.mapped -= memory->mapped;
    memory->mapped = 0;
    faults_below.UnmapMemory(device, handle);
}
