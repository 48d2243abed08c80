/*
 * The structures behind MPI_Request and MPI_Message, and the little of PMIx
 * that they and the component need. An Open MPI need not come with pmix.h, so
 * that is declared here, from the PMIx standard's ABI.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_HANDLES_H_
#define VKRDMA_MPI_HANDLES_H_

#include <ompi_config.h>

#include <stdbool.h>
#include <stdint.h>

#define PMIX_BOOL      1
#define PMIX_GLOBAL    3
#define PMIX_IMMEDIATE "pmix.immediate"

typedef struct {
    char nspace[256];
    uint32_t rank;
} pmix_proc_t;

/* Values and attributes are opaque here. */
void *PMIx_Value_create(size_t count);
int PMIx_Value_load(void *value, const void *data, uint16_t type);
void PMIx_Value_free(void *values, size_t count);
void *PMIx_Info_create(size_t count);
int PMIx_Info_load(void *info, const char *key, const void *data,
                   uint16_t type);
void PMIx_Info_free(void *infos, size_t count);
int PMIx_Put(uint8_t scope, const char *key, void *value);
int PMIx_Get(const pmix_proc_t *proc, const char *key, const void *infos,
             size_t count, void **value_p);

/* In place of opal/util/proc.h, which includes pmix.h and hwloc.h. */
#define OPAL_PROC_H

typedef struct {
    uint32_t jobid;
    uint32_t vpid;
} opal_process_name_t;

extern struct {
    opal_process_name_t my_name;
    pmix_proc_t myprocid;
    bool nativelaunch;
    char *nodename; /* More follows */
} opal_process_info;

#include <opal/util/output.h>

#include <ompi/message/message.h>
#include <ompi/request/request.h>

#endif
