/*
 * Takes the calls of ucx.h and hands them on: to the module's wrappers once it
 * has attached them, and until then straight to UCX.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ucx.h"

#include "next.h"
#include "start.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static vkrdma_ucx_table_t vkrdma_ucx_active;

/* The exchange leaves a wrapper that has been attached meanwhile. */
static __attribute__((noinline, cold)) void *
vkrdma_ucx_resolve(void **slot, const char *name)
{
    void *next = vkrdma_preload_next(name), *none = NULL;

    if (next == NULL) {
        errx(EXIT_FAILURE,
             "vk_rdma: %s was called, and no loaded library has it", name);
    }

    __atomic_compare_exchange_n(slot, &none, next, 0, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
    return next;
}

#define VKRDMA_UCX_DEFINE(_type, _name, _params, _args) \
    VKRDMA_UCX_EXPORT _type _name _params \
    { \
        __typeof__(_name) *next = __atomic_load_n(&vkrdma_ucx_active._name, \
                                                  __ATOMIC_ACQUIRE); \
\
        if (__builtin_expect(next == NULL, 0)) { \
            next = vkrdma_ucx_resolve((void **)&vkrdma_ucx_active._name, \
                                      #_name); \
        } \
        return next _args; \
    }

VKRDMA_UCX_CALLS(VKRDMA_UCX_DEFINE)

/* UCP asks this first, so the module is in time if it joins now. */
VKRDMA_UCX_EXPORT ucs_status_t
uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    void *next = NULL;

    vkrdma_start_module();
    return ((__typeof__(uct_query_components) *)vkrdma_ucx_resolve(
            &next, "uct_query_components"))(components_p, num_components_p);
}

#define VKRDMA_UCX_FIND(_type, _name, ...) \
    real->_name = vkrdma_preload_next(#_name);

#define VKRDMA_UCX_ROUTE(_type, _name, ...) \
    __atomic_store_n(&vkrdma_ucx_active._name, wrappers->_name, \
                     __ATOMIC_RELEASE);

int vkrdma_ucx_attach(const char *version, const vkrdma_ucx_table_t *wrappers,
                      vkrdma_ucx_table_t *real)
{
    if (strcmp(version, PACKAGE_VERSION) != 0) {
        return 0;
    }

    VKRDMA_UCX_CALLS(VKRDMA_UCX_FIND)
    VKRDMA_UCX_CALLS(VKRDMA_UCX_ROUTE)
    return 1;
}
