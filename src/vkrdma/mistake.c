/*
 * Names the cause and the cure when a Vulkan address is about to crash the
 * process: because the program touches it, or UCX does for want of the plugin.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/tls.h"
#include "mem/arena.h"
#include "mem/region.h"
#include "preload/start.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define VKRDMA_MISTAKE_TOUCHED "vk_rdma: the CPU has touched a Vulkan address"

#define VKRDMA_MISTAKE_LATE \
    "MPI or UCX was started before libvkrdma was loaded, and cannot take GPU " \
    "buffers: start the program with vkrdma-run"

#define VKRDMA_MISTAKE_MPICH \
    "MPICH cannot take GPU buffers without the plugin's wrappers: build " \
    "vk_rdma --with-mpich, and start each rank with vkrdma-run --mpi=mpich"

static struct sigaction vkrdma_mistake_previous;
static const char *vkrdma_mistake_line;

static void vkrdma_mistake_handle(int number, siginfo_t *info, void *context)
{
    const struct sigaction *previous = &vkrdma_mistake_previous;
    static atomic_flag told          = ATOMIC_FLAG_INIT;
    int is_fault                     = (info->si_code > 0);

    if (is_fault && (vkrdma_arena_find(info->si_addr) != NULL) &&
        !atomic_flag_test_and_set(&told)) {
        (void)!write(STDERR_FILENO, vkrdma_mistake_line,
                     strlen(vkrdma_mistake_line));
    }

    if ((previous->sa_handler == SIG_DFL) ||
        ((previous->sa_handler == SIG_IGN) && is_fault)) {
        /* A fault comes again when this handler returns. */
        sigaction(number, previous, NULL);
        if (!is_fault) {
            raise(number);
        }
    } else if (previous->sa_handler == SIG_IGN) {
        return;
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

static const char *vkrdma_mistake_explain(void)
{
    if (vkrdma_ucx_came_late()) {
        return VKRDMA_MISTAKE_TOUCHED ". " VKRDMA_MISTAKE_LATE "\n";
    } else if (!vkrdma_tls_allows("vk_rdma", "vk_rdma")) {
        return VKRDMA_MISTAKE_TOUCHED
                ". UCX does so because its TLS, in ucx.conf or UCX_TLS, leaves "
                "the plugin out: add vk_rdma there\n";
    } else if (vkrdma_ucx_beside_bare_mpich()) {
        return VKRDMA_MISTAKE_TOUCHED ". " VKRDMA_MISTAKE_MPICH "\n";
    } else if (dlsym(RTLD_DEFAULT, "mpi_init_") != NULL) {
        return VKRDMA_MISTAKE_TOUCHED
                ", which only stands for GPU memory: read and write it with "
                "vkrdma_copy() or vkrdma_memcpy(). Fortran also copies a "
                "section such as a(1,:) with the CPU: give MPI its first "
                "element and a datatype\n";
    }

    return VKRDMA_MISTAKE_TOUCHED
            ", which only stands for GPU memory: read and write it with "
            "vkrdma_memcpy(), and give UCP's atomics host memory\n";
}

/* The handler runs as the previous one would have: on its stack, with its mask.
 * One that the program installs later simply takes its place. */
static void vkrdma_mistake_watch(void)
{
    struct sigaction action;

    if (vkrdma_ucx_came_late()) {
        vkrdma_warn(VKRDMA_MISTAKE_LATE);
    } else if (vkrdma_ucx_beside_bare_mpich()) {
        vkrdma_warn(VKRDMA_MISTAKE_MPICH);
    }

    vkrdma_mistake_line = vkrdma_mistake_explain();
    sigaction(SIGSEGV, NULL, &vkrdma_mistake_previous);
    action              = vkrdma_mistake_previous;
    action.sa_sigaction = vkrdma_mistake_handle;
    action.sa_flags |= SA_SIGINFO;
    sigaction(SIGSEGV, &action, NULL);
}

static void vkrdma_mistake_published(vkrdma_region_t *region)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (region->origin != VKRDMA_REGION_DETECTED) {
        pthread_once(&once, vkrdma_mistake_watch);
    }
}

static void vkrdma_mistake_retired(vkrdma_region_t *region)
{
}

UCS_STATIC_INIT
{
    static vkrdma_region_listener_t listener = {
            .published = vkrdma_mistake_published,
            .retired   = vkrdma_mistake_retired};

    vkrdma_region_listen(&listener);
}
