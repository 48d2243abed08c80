/*
 * A preloaded library that lets Soft-RoCE register GPU memory: dma-bufs from
 * udmabuf, and the Vulkan layer's addresses. It registers the pages behind them
 * under the caller's address, and checks what the kernel would check. Neither
 * the kernel's dma-buf attachment nor PCIe peer-to-peer is exercised.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic_double.h"

#include <dirent.h>
#include <errno.h>
#include <infiniband/verbs.h>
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

#define REAL(_name) ((__typeof__(_name) *)real_symbol(#_name))

/* A dma-buf, or peer memory at an address. */
typedef struct memory {
    LIST_ENTRY(memory) link;
    struct stat file;
    char *address;
    char *host;
    size_t size;
    int is_open;
} memory_t;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static LIST_HEAD(, memory) memories;
static void *regions; /* A tree of the memory regions that we made */
static atomic_uint live_count, total_count;
static int (*_Atomic real_poll)(struct ibv_cq *, int, struct ibv_wc *);
static __thread int breaks_queue;
static __thread struct ibv_cq *broken_queue;


static void *real_symbol(const char *name)
{
    return dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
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

/* Soft-RoCE cannot pin a udmabuf's mapping, but it can pin the memfd's. */
int ioctl(int fd, unsigned long request, ...)
{
    const struct udmabuf_create *create;
    memory_t memory = {0};
    va_list ap;
    int result;

    va_start(ap, request);
    create = va_arg(ap, void *);
    va_end(ap);

    result = (int)syscall(SYS_ioctl, fd, request, create);
    if ((request == UDMABUF_CREATE) && (result >= 0)) {
        forget_closed_dmabufs();
        memory.size = create->size;
        memory.host = mmap(NULL, create->size, PROT_READ | PROT_WRITE,
                           MAP_SHARED, (int)create->memfd,
                           (off_t)create->offset);
        fstat(result, &memory.file);
        add_memory(memory);
    }

    return result;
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

    if ((memory == NULL) || (length == 0) || (offset > memory->size) ||
        (length > memory->size - offset) ||
        (((uintptr_t)memory->host + offset - iova) % getpagesize() != 0)) {
        errno = EINVAL;
        return NULL;
    } else if (is_refused(pd, memory) || refuses_atomics("gpu", access) ||
               refuses_atomics("all", access)) {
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
    struct stat file;
    struct ibv_mr *mr;

    if (refuses_atomics("early", access)) {
        return NULL;
    }

    if (fstat(fd, &file) != 0) {
        return NULL; /* With EBADF, by which UCX knows that dma-bufs work */
    }

    pthread_mutex_lock(&lock);
    mr = register_memory(pd, find_dmabuf(fd), offset, length, iova, access);
    pthread_mutex_unlock(&lock);
    return mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
                                uint64_t iova, unsigned access)
{
    const memory_t *memory;
    struct ibv_mr *mr;

    if (refuses_atomics("all", access)) {
        return NULL;
    }

    pthread_mutex_lock(&lock);
    memory = find_peer_memory(addr);
    if (memory != NULL) {
        mr = register_memory(pd, memory, (char *)addr - memory->address, length,
                             iova, access);
    } else {
        mr = REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
    }
    pthread_mutex_unlock(&lock);
    return mr;
}

struct ibv_mr *
ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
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

static int poll_queue(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    if (breaks_queue) {
        breaks_queue = 0;
        broken_queue = cq;
    }

    return (cq == broken_queue) ? -1 : real_poll(cq, count, wc);
}

/* ibv_poll_cq() is inline, and calls through the context. */
struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
                             void *cq_context, struct ibv_comp_channel *channel,
                             int comp_vector)
{
    struct ibv_cq *cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel,
                                            comp_vector);

    pthread_mutex_lock(&lock);
    if (context->ops.poll_cq != poll_queue) {
        real_poll            = context->ops.poll_cq;
        context->ops.poll_cq = poll_queue;
    }
    pthread_mutex_unlock(&lock);

    if (cq == broken_queue) {
        broken_queue = NULL;
    }

    return cq;
}

static void break_queue(void)
{
    breaks_queue = 1;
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

static unsigned live(void)
{
    return live_count;
}

static unsigned total(void)
{
    return total_count;
}

const nic_double_t nic_double = {add_peer_memory, remove_peer_memory, live,
                                 total, break_queue};
