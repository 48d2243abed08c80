/*
 * A preloaded library that lets Soft-RoCE register GPU memory: dma-bufs from
 * udmabuf, and the Vulkan layer's addresses. It registers the pages behind them
 * under the caller's address, and checks what the kernel would check. Neither
 * the kernel's dma-buf attachment nor PCIe peer-to-peer is exercised.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic_parts.h"

#include <dirent.h>
#include <errno.h>
#include <linux/udmabuf.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#undef ibv_reg_mr

/* A dma-buf, or peer memory at an address. */
typedef struct memory {
    LIST_ENTRY(memory) link;
    struct stat file;
    char *address;
    char *host;
    size_t size;
    int is_open;
    int pcie_bus; /* Of the GPU, if it is mapped for a Direct NIC; or 0 */
} memory_t;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static LIST_HEAD(, memory) memories;
static void *regions; /* A tree of the memory regions that we made */
static atomic_uint live_count, total_count, direct_count;


void *nic_real_symbol(const char *name)
{
    void *next = dlsym(RTLD_NEXT, name);

    return (next != NULL) ?
                   next :
                   dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD),
                         name);
}

int nic_is_ucx(const void *code)
{
    Dl_info info;

    return dladdr(code, &info) && (strstr(info.dli_fname, "libuct_ib") != NULL);
}

static void add_memory(memory_t value)
{
    memory_t *memory = malloc(sizeof(*memory));

    if (memory == NULL) {
        abort();
    }

    *memory = value;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&memories, memory, link);
    pthread_mutex_unlock(&lock);
}

static memory_t *find_dmabuf(int fd)
{
    memory_t *memory;
    struct stat file;

    if (fstat(fd, &file) != 0) {
        return NULL;
    }

    for (memory = LIST_FIRST(&memories); memory != NULL;
         memory = LIST_NEXT(memory, link)) {
        if ((memory->file.st_ino == file.st_ino) &&
            (memory->file.st_dev == file.st_dev)) {
            break;
        }
    }

    return memory;
}

static memory_t *find_peer_memory(const char *address)
{
    memory_t *memory = LIST_FIRST(&memories);

    while ((memory != NULL) &&
           ((memory->address == NULL) || (address < memory->address) ||
            (address >= memory->address + memory->size))) {
        memory = LIST_NEXT(memory, link);
    }

    return memory;
}

/* Nothing tells us when a dma-buf closes. Pinned pages need no mapping. */
static void forget_closed_dmabufs(void)
{
    DIR *fds = opendir("/proc/self/fd");
    memory_t *memory, *next;
    struct dirent *entry;

    if (fds == NULL) {
        return;
    }

    pthread_mutex_lock(&lock);
    while ((entry = readdir(fds)) != NULL) {
        memory = find_dmabuf((int)strtol(entry->d_name, NULL, 10));
        if (memory != NULL) {
            memory->is_open = 1;
        }
    }

    for (memory = LIST_FIRST(&memories); memory != NULL; memory = next) {
        next = LIST_NEXT(memory, link);
        if (memory->is_open || (memory->address != NULL)) {
            memory->is_open = 0;
        } else {
            LIST_REMOVE(memory, link);
            munmap(memory->host, memory->size);
            free(memory);
        }
    }
    pthread_mutex_unlock(&lock);
    closedir(fds);
}

/* Soft-RoCE cannot pin a udmabuf's mapping, but it can pin the memfds'. */
static void
add_dmabuf(int fd, const struct udmabuf_create_item *items, unsigned count)
{
    memory_t memory = {0};
    size_t offset   = 0;

    forget_closed_dmabufs();
    for (unsigned i = 0; i < count; ++i) {
        memory.size += items[i].size;
    }

    memory.host = mmap(NULL, memory.size, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (unsigned i = 0; i < count; offset += items[i++].size) {
        if (mmap(memory.host + offset, items[i].size, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED, (int)items[i].memfd,
                 (off_t)items[i].offset) == MAP_FAILED) {
            abort();
        }
    }

    fstat(fd, &memory.file);
    add_memory(memory);
}

int ioctl(int fd, unsigned long request, ...)
{
    const struct udmabuf_create_list *list;
    const struct udmabuf_create *one;
    void *argument;
    va_list ap;
    int result;

    va_start(ap, request);
    argument = va_arg(ap, void *);
    va_end(ap);

    result = (int)syscall(SYS_ioctl, fd, request, argument);
    if ((request == UDMABUF_CREATE) && (result >= 0)) {
        one = argument;
        add_dmabuf(result,
                   &(struct udmabuf_create_item){.memfd  = one->memfd,
                                                 .offset = one->offset,
                                                 .size   = one->size},
                   1);
    } else if ((request == UDMABUF_CREATE_LIST) && (result >= 0)) {
        list = argument;
        add_dmabuf(result, list->list, list->count);
    }

    return result;
}

/* UCX's ib domain learns of peer-memory drivers by their files. */
int access(const char *name, int type)
{
    const char *driver = getenv("NIC_DOUBLE_DRIVER_FILE");

    return ((driver != NULL) && (strcmp(name, driver) == 0)) ?
                   0 :
                   REAL(access)(name, type);
}

static int is_refused(struct ibv_pd *pd, const memory_t *memory)
{
    const char *size   = getenv("NIC_DOUBLE_REFUSE_SIZE");
    const char *device = getenv("NIC_DOUBLE_REFUSE_DEVICE");

    return (size != NULL) && (strtoull(size, NULL, 0) == memory->size) &&
           ((device == NULL) ||
            (strcmp(device, pd->context->device->name) == 0));
}

static int refuses_atomics(const char *mode, unsigned access)
{
    const char *setting = getenv("NIC_DOUBLE_NO_ATOMICS");

    if ((setting == NULL) || (strcmp(setting, mode) != 0) ||
        !(access & IBV_ACCESS_REMOTE_ATOMIC)) {
        return 0;
    }

    errno = EOPNOTSUPP;
    return 1;
}

/* On EFA, UCX has a domain that asks for no atomics except in its test for
 * dma-buf support. Soft-RoCE gets the generic domain, which always does. */
static int efa_refuses(unsigned access, const void *caller, int is_probe)
{
    return (is_probe || !nic_is_ucx(caller)) && refuses_atomics("all", access);
}

static int compare_regions(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

/* The lock is held. */
static struct ibv_mr *register_memory(struct ibv_pd *pd, const memory_t *memory,
                                      size_t offset, size_t length,
                                      uint64_t iova, unsigned access)
{
    struct ibv_mr *mr;

    /* The kernel refuses on-demand paging for a dma-buf. For peer memory it
     * would fail later, at the first fault. */
    if ((memory == NULL) || (access & IBV_ACCESS_ON_DEMAND) || (length == 0) ||
        (offset > memory->size) || (length > memory->size - offset) ||
        (((uintptr_t)memory->host + offset - iova) % getpagesize() != 0)) {
        errno = EINVAL;
        return NULL;
    } else if (is_refused(pd, memory) || refuses_atomics("gpu", access)) {
        errno = EOPNOTSUPP;
        return NULL;
    }

    if ((getenv("NIC_DOUBLE_MISPLACE") != NULL) && (offset > 0x100000)) {
        offset -= getpagesize();
    }

    mr = REAL(ibv_reg_mr_iova2)(pd, memory->host + offset, length, iova,
                                access);
    if (mr != NULL) {
        mr->addr = (void *)((uintptr_t)memory->address + offset);
        tsearch(mr, &regions, compare_regions);
        ++live_count;
        ++total_count;
    }

    return mr;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
                                 size_t length, uint64_t iova, int fd,
                                 int access)
{
    const void *caller = __builtin_return_address(0);
    struct ibv_mr *mr  = NULL;
    const memory_t *memory;
    struct stat file;

    if (efa_refuses(access, caller, fd < 0)) {
        return NULL;
    }

    if (fstat(fd, &file) != 0) {
        return NULL; /* With EBADF, by which UCX knows that dma-bufs work */
    }

    /* UCX's mlx5 domain tries mlx5dv_reg_dmabuf_mr() first. The GPU's driver
     * lets nothing else attach to a PCIe mapping. */
    pthread_mutex_lock(&lock);
    memory = find_dmabuf(fd);
    if ((memory == NULL) || (memory->pcie_bus == 0)) {
        mr = register_memory(pd, memory, offset, length, iova, access);
    } else if (nic_is_ucx(caller) &&
               nic_direct_reaches(pd->context->device, memory->pcie_bus)) {
        mr = register_memory(pd, memory, offset, length, iova, access);
        direct_count += (mr != NULL);
    } else {
        errno = EOPNOTSUPP;
    }
    pthread_mutex_unlock(&lock);
    return mr;
}

static struct ibv_mr *register_address(struct ibv_pd *pd, void *addr,
                                       size_t length, uint64_t iova,
                                       unsigned access, const void *caller)
{
    const memory_t *memory;
    struct ibv_mr *mr;

    if (efa_refuses(access, caller, 0)) {
        return NULL;
    }

    pthread_mutex_lock(&lock);
    memory = find_peer_memory(addr);
    if (memory != NULL) {
        mr = register_memory(pd, memory, (char *)addr - memory->address, length,
                             iova, access);
    } else {
        /* Pinning serves host memory as well as the paging that we claim */
        mr = REAL(ibv_reg_mr_iova2)(pd, addr, length, iova,
                                    access & ~IBV_ACCESS_ON_DEMAND);
    }
    pthread_mutex_unlock(&lock);
    return mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
                                uint64_t iova, unsigned access)
{
    return register_address(pd, addr, length, iova, access,
                            __builtin_return_address(0));
}

struct ibv_mr *
ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return register_address(pd, addr, length, (uintptr_t)addr, access,
                            __builtin_return_address(0));
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    pthread_mutex_lock(&lock);
    if (tdelete(mr, &regions, compare_regions) != NULL) {
        --live_count;
    }
    pthread_mutex_unlock(&lock);
    return REAL(ibv_dereg_mr)(mr);
}

static void add_peer_memory(void *address, void *host, size_t size)
{
    /* Such a driver pins whole pages */
    size += -size % getpagesize();
    add_memory((memory_t){.address = address, .host = host, .size = size});
}

static void remove_peer_memory(void *address)
{
    memory_t *memory;

    pthread_mutex_lock(&lock);
    memory = find_peer_memory(address);
    LIST_REMOVE(memory, link);
    pthread_mutex_unlock(&lock);
    free(memory);
}

static void map_by_pcie(int fd, int gpu_bus)
{
    pthread_mutex_lock(&lock);
    find_dmabuf(fd)->pcie_bus = gpu_bus;
    pthread_mutex_unlock(&lock);
}

static unsigned live(void)
{
    return live_count;
}

static unsigned total(void)
{
    return total_count;
}

static unsigned direct(void)
{
    return direct_count;
}

const nic_double_t nic_double = {.add_peer_memory    = add_peer_memory,
                                 .remove_peer_memory = remove_peer_memory,
                                 .map_by_pcie        = map_by_pcie,
                                 .live               = live,
                                 .total              = total,
                                 .direct             = direct,
                                 .break_queues       = nic_break_queues,
                                 .refuse_queues      = nic_refuse_queues};
