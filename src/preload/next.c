/*
 * Finding the function that a preloaded library stands in front of.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "next.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#define VKRDMA_PRELOAD_PREFIX "libvkrdma_"

typedef struct vkrdma_preload_search {
    unsigned skip;
    char path[PATH_MAX];
} vkrdma_preload_search_t;

static int
vkrdma_preload_visit(struct dl_phdr_info *info, size_t size, void *arg)
{
    vkrdma_preload_search_t *search = arg;

    if (search->skip-- > 0) {
        return 0;
    }

    snprintf(search->path, sizeof(search->path), "%s", info->dlpi_name);
    return 1;
}

/* Several of our libraries may stand ahead of one function, and a search from
 * the start must not lead back to an earlier one. */
static int vkrdma_preload_is_own(const void *symbol)
{
    Dl_info found;

    return dladdr(symbol, &found) &&
           (strncmp(basename(found.dli_fname), VKRDMA_PRELOAD_PREFIX,
                    strlen(VKRDMA_PRELOAD_PREFIX)) == 0);
}

/* RTLD_NEXT does not see into a library that was opened with RTLD_LOCAL. */
static void *vkrdma_preload_find_local(const char *name)
{
    vkrdma_preload_search_t search;
    void *handle, *symbol;

    /* Index 0 is the program. dlopen is not safe inside the iteration. */
    for (unsigned index = 1;; index++) {
        search.skip = index;
        if (!dl_iterate_phdr(vkrdma_preload_visit, &search)) {
            return NULL;
        }

        handle = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (handle == NULL) {
            continue;
        }

        symbol = dlsym(handle, name);
        if ((symbol != NULL) && !vkrdma_preload_is_own(symbol)) {
            return symbol; /* The open handle keeps it valid */
        }
        dlclose(handle);
    }
}

void *vkrdma_preload_next(const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);

    return (symbol != NULL) ? symbol : vkrdma_preload_find_local(name);
}
