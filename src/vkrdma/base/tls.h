/*
 * What UCX_TLS says about the other transports.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_TLS_H_
#define VKRDMA_TLS_H_

#include "base/base.h"

/* Whether a list of transports to use has a name that matches "wanted", or a
 * list to leave out has none that matches "unwanted". Both are extended
 * patterns of fnmatch(). True if the setting cannot be read. */
VKRDMA_PRIVATE int vkrdma_tls_allows(const char *wanted, const char *unwanted);

#endif
