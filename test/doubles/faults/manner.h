/*
 * The GPUs that the fault layer passes lavapipe off as.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef FAULTS_MANNER_H_
#define FAULTS_MANNER_H_

#include "calls.h"

#define FAULTS_FAMILY_MAX 4

typedef struct faults_manner {
    const char *name;  /* In FAULTS_GPU */
    VkDriverId driver; /* 0 for lavapipe's */

    /* With a small BAR. A large one has the first heap in place of the last. */
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t buffer_types;
    uint32_t host_pointer_types;
    uint32_t compressed_types;

    /* The rest is for Mesa's drivers. The families end at the first 0. */
    const char *kernel_driver;
    VkQueueFlags families[FAULTS_FAMILY_MAX + 1];
    int one_address_flag; /* See faults_import_compare() */
} faults_manner_t;

/* NULL if lavapipe shows as itself. */
const faults_manner_t *faults_manner(void);

/* The manner if it is that of one of Mesa's drivers, or else NULL. */
const faults_manner_t *faults_mesa(void);

/* The properties of a memory type, under any manner or none. */
VkMemoryPropertyFlags faults_type_flags(uint32_t type);

int faults_type_is_compressed(uint32_t type);

/* Whether a variable of the environment has this value. */
int faults_setting_is(const char *name, const char *value);

/* Report invalid usage in the validation layer's words, which fail a test. */
void faults_invalid(const char *rule);

void *faults_chain_find(const void *chain, VkStructureType type);

#endif
