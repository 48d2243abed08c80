/*
 * The controls of the fault layer, which sits on top of lavapipe. A test finds
 * them as the symbol "faults" of the layer's library.
 *
 * FAULTS_GPU=discrete in the environment makes lavapipe look like a discrete
 * GPU: its video memory cannot be mapped, but for a 256 MiB heap.
 * FAULTS_GPU=nvidia also gives it the ID of NVIDIA's driver.
 *
 * The script with-gpu makes it a card of RADV or ANV, whose unmappable video
 * memory is compressed. These variables change that card:
 *
 *   FAULTS_BAR=small      the CPU reaches only 256 MiB of video memory
 *   FAULTS_INTEGRATED=y   it calls itself an integrated GPU
 *   FAULTS_COMPRESS=all   all video memory is compressed, and none maps
 *   FAULTS_NO_P2P=all     a NIC's registration moves a buffer to system memory;
 *                         or only that of the NIC named; or with "large", only
 *                         a buffer of more than 2 MiB
 *   FAULTS_DISTURB=y      each NIC's first registration seems to do the
 *                         opposite, as it may while other threads use the GPU
 *   FAULTS_FDINFO=none    the kernel does not tell where memory lies; with
 *                         "legacy", only by amdgpu's older keys
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef FAULTS_H_
#define FAULTS_H_

#include <stdatomic.h>
#include <stddef.h>

#define FAULTS_EXPORT __attribute__((visibility("default")))

typedef struct faults {
    /* Set by the test */
    atomic_uint fail_path;      /* Fail once on the Nth path, counted from 1 */
    atomic_int device_lost;     /* Fail every submission and wait */
    atomic_int stalled;         /* No work is seen to end, nor a loss */
    atomic_size_t memory_limit; /* Of allocated bytes; 0 for none */
    atomic_size_t map_limit; /* Of mapped bytes of shared memory; 0 for none */

    /* Set by the test before Vulkan starts: limits to report, or 0 */
    atomic_uint max_allocations;
    atomic_size_t max_buffer;

    /* Set by the layer. A path is a distinct stack of calls that leads from
     * libvkrdma to a driver call that can fail; they are counted while
     * fail_path is set. */
    atomic_uint paths;
    const char *_Atomic failed_call;
    atomic_uint refusals; /* By either limit */
    atomic_uint submissions;
    _Atomic(void *) last_queue; /* That took one */
    atomic_size_t allocated;
    atomic_size_t imported; /* Bytes, from fds */
    atomic_size_t mapped;
    atomic_int objects; /* Of a device, that are destroyed one by one */
} faults_t;

FAULTS_EXPORT extern faults_t faults;

/* Whether this call is the one that is to fail. */
int faults_strike(const char *call);

#endif
