/*
 * What the kernel's drivers amdgpu and xe do with a buffer: they tell where it
 * lies, they move it for a NIC that cannot reach it, and they may hand a NIC
 * its compressed form. All this needs the layer to be preloaded as well.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef FAULTS_KERNEL_H_
#define FAULTS_KERNEL_H_

#include "calls.h"

typedef struct faults_object faults_object_t;

/* Open the driver's device, once. */
void faults_kernel_open(void);

/* A buffer object; NULL, which the others ignore, if there is no such driver.
 */
faults_object_t *faults_object_new(size_t size, uint32_t type);
void faults_object_export(faults_object_t *object, int fd);
void faults_object_free(faults_object_t *object);

/* A NIC has registered a dma-buf. */
void faults_kernel_attach(int fd, const char *nic);

/* The GPU sees through compression while it works. If the first returns 1, wait
 * for the work and call the second. */
int faults_kernel_expand(void);
void faults_kernel_compress(void);

#endif
