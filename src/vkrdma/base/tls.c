/*
 * Reading UCX_TLS, of which UCP tells nothing to the layers below it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/tls.h"

#include <ucs/config/parser.h>

#include <fnmatch.h>

/* The table is not registered: UCX lists this setting itself. */
static ucs_config_field_t vkrdma_tls_table[] = {
        {"TLS", "all", "", 0, UCS_CONFIG_TYPE_ALLOW_LIST},
        {NULL},
};

UCS_CONFIG_DECLARE_TABLE(vkrdma_tls_table, "UCP's transports", NULL,
                         ucs_config_allow_list_t)

static int
vkrdma_tls_lists(const ucs_config_allow_list_t *list, const char *pattern)
{
    const char *name;
    unsigned i;

    for (i = 0; i < list->array.count; ++i) {
        /* A backslash says that the name is not an alias. */
        name = list->array.names[i];
        if (fnmatch(pattern, name + (name[0] == '\\'), FNM_EXTMATCH) == 0) {
            return 1;
        }
    }

    return 0;
}

int vkrdma_tls_allows(const char *wanted, const char *unwanted)
{
    ucs_config_allow_list_t list;
    int allowed = 1;

    if (ucs_config_parser_fill_opts(&list,
                                    UCS_CONFIG_GET_TABLE(vkrdma_tls_table),
                                    UCS_DEFAULT_ENV_PREFIX, 1) != UCS_OK) {
        return 1;
    }

    if (list.mode == UCS_CONFIG_ALLOW_LIST_ALLOW) {
        allowed = vkrdma_tls_lists(&list, wanted);
    } else if (list.mode == UCS_CONFIG_ALLOW_LIST_NEGATE) {
        allowed = !vkrdma_tls_lists(&list, unwanted);
    }

    ucs_config_parser_release_opts(&list, vkrdma_tls_table);
    return allowed;
}
