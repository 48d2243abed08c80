/*
 * Reaches the fault layer in a node. The program runs under with-faults.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_FAULT_LAYER_H_
#define TEST_FAULT_LAYER_H_

#include "common/fixture.h"
#include "doubles/faults/faults.h"

#include <dlfcn.h>

/* This process's controls. */
static inline faults_t *layer(void)
{
    void *library = dlopen(test_path("doubles/faults/fault_layer.so"),
                           RTLD_NOW);

    test_check(library != NULL);
    return dlsym(library, "faults");
}

static inline void lose_the_device(void)
{
    layer()->device_lost = 1;
}

static inline void layer_read_command(void *arg)
{
    faults_t *copy = arg;

    copy->paths     = layer()->paths;
    copy->refusals  = layer()->refusals;
    copy->allocated = layer()->allocated;
    copy->imported  = layer()->imported;
    copy->mapped    = layer()->mapped;
    copy->objects   = layer()->objects;
}

/* The layer's counts in a node. They are valid until the next call. */
static inline const faults_t *layer_read(test_node_t *node)
{
    static faults_t copy;

    TEST_CALL(node, layer_read_command, &copy);
    return &copy;
}

#endif
