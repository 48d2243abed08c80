/*
 * The defaults that GPU buffers need from UCX, Open MPI and Mesa. The user's
 * own settings stay.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "env.h"
#include "start.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* A type that cannot be borrowed is left out, so that the plugin reports it, by
 * its own variable, and not UCX by one that the user has never set. */
static void vkrdma_defaults_whole_allocations(void)
{
    static const char *const types[] = {"ze-device", "rocm", "rdma"};
    const char *name                 = "UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES";
    const char *borrowed = env_get("UCX_VK_RDMA_MEM_TYPE", "ze-device");
    size_t i;

    env_set_default(name, "cuda"); /* UCX's own default */
    for (i = 0; i < sizeof(types) / sizeof(*types); ++i) {
        if (strcasecmp(borrowed, types[i]) == 0) {
            env_append(name, ",", types[i]);
        }
    }
}

/* Under the variable's short name, a process without mpirun would hand the path
 * to PMIx as well, which objects to it. The long name overrides the short. */
static void vkrdma_defaults_accelerator(const char *dir)
{
    const char *name = "OMPI_MCA_opal_mca_base_component_path";

    /* The variable replaces Open MPI's default path, so repeat that */
    env_set_default(name, env_get("OMPI_MCA_mca_base_component_path",
                                  "SYSTEM_DEFAULT:USER_DEFAULT"));
    env_prepend(name, ":", dir);
    env_set_default("OMPI_MCA_accelerator", "vkrdma,null");

    /* A list of the coll components to use, not of those to leave out */
    if (*env_get("OMPI_MCA_coll", "^") != '^') {
        env_append("OMPI_MCA_coll", ",", "vkrdma");
    }
}

/* HCOLL and UCC touch a Vulkan address with the CPU, and HPC-X has them on. The
 * component gives them host copies, so they can stay on in a job of several
 * programs: a rank that had them on alone would hang in MPI_Init. */
static void vkrdma_defaults_collectives(int has_wrappers)
{
    if (!has_wrappers || (strcmp(env_get("OMPI_NUM_APP_CTX", "1"), "1") == 0)) {
        env_set_default("OMPI_MCA_coll_hcoll_enable", "0");
        env_set_default("OMPI_MCA_coll_ucc_enable", "0");
    }
}

static void vkrdma_defaults_mpi(const char *libdir)
{
    char *dir        = env_format("%s/vkrdma/openmpi", libdir);
    char *component  = env_format("%s/mca_accelerator_vkrdma.so", dir);
    int has_wrappers = (access(component, F_OK) == 0);

    env_set_default("OMPI_MCA_pml", "ucx");
    env_set_default("OMPI_MCA_osc", "ucx");
    /* Open MPI otherwise takes UCX only beside a Mellanox NIC */
    env_set_default("OMPI_MCA_pml_ucx_tls", "any");
    env_set_default("OMPI_MCA_pml_ucx_devices", "any");

    vkrdma_defaults_collectives(has_wrappers);
    if (has_wrappers) {
        vkrdma_defaults_accelerator(dir);
    }

    free(component);
    free(dir);
}

/* Lavapipe makes this directory when a program first lists its GPUs, and
 * crashes if another process makes it at the same moment. */
static void vkrdma_defaults_mesa(void)
{
    char path[64];

    if (env_get("XDG_RUNTIME_DIR", NULL) == NULL) {
        snprintf(path, sizeof(path), "/tmp/xdg-runtime-mesa-%ld",
                 (long)getuid());
        (void)mkdir(path, S_IRWXU);
    }
}

void vkrdma_start_defaults(const char *libdir)
{
    vkrdma_defaults_whole_allocations();
    vkrdma_defaults_mpi(libdir);
    vkrdma_defaults_mesa();
}
