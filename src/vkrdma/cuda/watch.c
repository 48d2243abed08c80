/*
 * The trigger for a process's first use of CUDA.
 *
 * Whichever API the application uses, libcuda gets neither a context nor memory
 * without asking the kernel. So its import of ioctl() is pointed at a function
 * that reports the first call and counts all. That takes microseconds, where a
 * code patch by libucm waits up to 50 ms for each of the many entry points.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/watch.h"

#include "mem/region.h"
#include "cuda/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* The parts of libcuda's image that the hook needs. */
typedef struct vkrdma_cuda_image {
    const struct link_map *map;
    uintptr_t relro_start, relro_end;
} vkrdma_cuda_image_t;

static void (*_Atomic vkrdma_cuda_notify)(void);
static atomic_int vkrdma_cuda_used;
static atomic_uint vkrdma_cuda_calls;
static int vkrdma_cuda_hooked;

/* No thread goes on into the driver before "notify" has returned. */
static void vkrdma_cuda_trigger(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void (*notify)(void);

    vkrdma_cuda_used       = 1;
    vkrdma_region_possible = 1;
    notify                 = vkrdma_cuda_notify;
    if (notify != NULL) {
        pthread_once(&once, notify);
    }
}

static int vkrdma_cuda_ioctl(int fd, unsigned long request, void *argument)
{
    int result;

    vkrdma_cuda_trigger();
    result = ioctl(fd, request, argument);
    ++vkrdma_cuda_calls;
    return result;
}

static int
vkrdma_cuda_find_relro(struct dl_phdr_info *info, size_t size, void *arg)
{
    vkrdma_cuda_image_t *image = arg;
    const Elf64_Phdr *header;

    if (info->dlpi_addr != image->map->l_addr) {
        return 0;
    }

    for (header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         ++header) {
        if (header->p_type == PT_GNU_RELRO) {
            image->relro_start = info->dlpi_addr + header->p_vaddr;
            image->relro_end   = image->relro_start + header->p_memsz;
        }
    }

    return 1;
}

static uintptr_t vkrdma_cuda_dynamic(const struct link_map *map, int64_t tag)
{
    const Elf64_Dyn *entry;

    for (entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }

    return 0;
}

/* Some dynamic linkers leave the addresses of tables relative. */
static const void *vkrdma_cuda_table(const struct link_map *map, int64_t tag)
{
    uintptr_t value = vkrdma_cuda_dynamic(map, tag);

    return (const void *)((value < map->l_addr) ? (map->l_addr + value) :
                                                  value);
}

static void **
vkrdma_cuda_find_import(const struct link_map *map, const char *name)
{
    const Elf64_Rela *entry  = vkrdma_cuda_table(map, DT_JMPREL);
    const Elf64_Sym *symbols = vkrdma_cuda_table(map, DT_SYMTAB);
    const char *names        = vkrdma_cuda_table(map, DT_STRTAB);
    size_t count = vkrdma_cuda_dynamic(map, DT_PLTRELSZ) / sizeof(*entry);

    if (vkrdma_cuda_dynamic(map, DT_PLTREL) != DT_RELA) {
        return NULL;
    }

    for (; count > 0; --count, ++entry) {
        if (strcmp(names + symbols[ELF64_R_SYM(entry->r_info)].st_name, name) ==
            0) {
            return (void **)(map->l_addr + entry->r_offset);
        }
    }

    return NULL;
}

static int vkrdma_cuda_hook(void)
{
    size_t page_size          = sysconf(_SC_PAGESIZE);
    vkrdma_cuda_image_t image = {NULL};
    uintptr_t page;
    void **slot;

    if ((dlinfo(vkrdma_cuda.library, RTLD_DI_LINKMAP, &image.map) != 0) ||
        ((slot = vkrdma_cuda_find_import(image.map, "ioctl")) == NULL)) {
        return 0;
    }

    page = vkrdma_align_down((uintptr_t)slot, page_size);
    if (mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) {
        return 0;
    }

    __atomic_store_n(slot, (void *)vkrdma_cuda_ioctl, __ATOMIC_SEQ_CST);

    dl_iterate_phdr(vkrdma_cuda_find_relro, &image);
    if (((uintptr_t)slot >= image.relro_start) &&
        ((page + page_size) <= image.relro_end)) {
        mprotect((void *)page, page_size, PROT_READ);
    }

    return 1;
}

/* The only trace of a context that another thread made with cuCtxCreate. */
static int vkrdma_cuda_maps_uvm(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    int found  = (maps == NULL);
    char line[256];

    while (!found && (fgets(line, sizeof(line), maps) != NULL)) {
        found = strstr(line, "/dev/nvidia-uvm") != NULL;
    }

    if (maps != NULL) {
        fclose(maps);
    }

    return found;
}

/* UCX's own CUDA module starts the driver in every process, so that alone says
 * nothing. */
static int vkrdma_cuda_has_context(void)
{
    CUcontext context = NULL;
    int active        = 0;
    int count, ordinal;
    CUdevice device;
    unsigned flags;

    if (vkrdma_cuda.cuDeviceGetCount(&count) != CUDA_SUCCESS) {
        return 0;
    }

    for (ordinal = 0; (ordinal < count) && !active; ++ordinal) {
        if (VKRDMA_CUDA_TRY(cuDeviceGet, &device, ordinal) == UCS_OK) {
            VKRDMA_CUDA_TRY(cuDevicePrimaryCtxGetState, device, &flags,
                            &active);
        }
    }

    VKRDMA_CUDA_TRY(cuCtxGetCurrent, &context);
    return active || (context != NULL) || vkrdma_cuda_maps_uvm();
}

static void vkrdma_cuda_arm(void)
{
    if (!vkrdma_cuda_load()) {
        return;
    }

    vkrdma_cuda_hooked = vkrdma_cuda_hook();
    if (!vkrdma_cuda_hooked) {
        vkrdma_debug("the CUDA driver cannot be watched: assuming it is used");
        vkrdma_cuda_trigger();
    } else if (vkrdma_cuda_has_context()) {
        vkrdma_cuda_trigger();
    }
}

int vkrdma_cuda_is_used(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_cuda_arm);
    return vkrdma_cuda_used;
}

unsigned vkrdma_cuda_kernel_calls(void)
{
    return vkrdma_cuda_hooked ? vkrdma_cuda_calls : ++vkrdma_cuda_calls;
}

void vkrdma_cuda_watch(void (*notify)(void))
{
    vkrdma_cuda_notify = notify;
    if (vkrdma_cuda_is_used()) {
        vkrdma_cuda_trigger();
    }
}
