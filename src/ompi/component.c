/*
 * The accelerator component "vkrdma". It refuses an Open MPI that it was not
 * built for, and switches the preloaded library over to the wrappers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "accelerator.h"
#include "handles.h"
#include "job.h"
#include "remap.h"
#include "window.h"
#include "workaround.h"

#include "mpi/host.h"
#include "mpi/orphan.h"
#include "mpi/pending.h"

#include <ompi/op/op.h>
#include <opal/constants.h>
#include <opal/datatype/opal_convertor.h>
#include <ucm/api/ucm.h>

#include <dlfcn.h>
#include <string.h>

#define VKRDMA_ACCEL_SERIES \
    UCS_PP_MAKE_STRING(OPAL_MAJOR_VERSION) \
    "." UCS_PP_MAKE_STRING(OPAL_MINOR_VERSION)

#define VKRDMA_ACCEL_SAME_SIZE(_type) \
    (OBJ_CLASS(_type)->cls_sizeof == sizeof(_type))

extern VKRDMA_MPI_EXPORT opal_accelerator_base_component_t
        mca_accelerator_vkrdma_component;

/* Open MPI always has its null component, which tells the framework's version.
 * That may be in a module of its own, and then the release has to do. */
static int vkrdma_accel_same_framework(void)
{
    const mca_base_component_t *own =
            &mca_accelerator_vkrdma_component.base_version;
    const mca_base_component_t *null = dlsym(RTLD_DEFAULT,
                                             "mca_accelerator_null_component");

    return (null == NULL) ||
           ((null->mca_type_major_version == own->mca_type_major_version) &&
            (null->mca_type_minor_version == own->mca_type_minor_version));
}

/* The framework's version alone has not followed changes of its table. */
static const char *vkrdma_accel_mismatch(const char *version)
{
    static const char prefix[] = "Open MPI v" VKRDMA_ACCEL_SERIES ".";

    if (strncmp(version, prefix, sizeof(prefix) - 1) != 0) {
        return "is of another series";
    } else if (!vkrdma_accel_same_framework()) {
        return "has another version of the accelerator framework";
    } else if (!VKRDMA_ACCEL_SAME_SIZE(ompi_datatype_t) ||
               !VKRDMA_ACCEL_SAME_SIZE(opal_convertor_t) ||
               !VKRDMA_ACCEL_SAME_SIZE(ompi_op_t) ||
               !VKRDMA_ACCEL_SAME_SIZE(ompi_request_t) ||
               !VKRDMA_ACCEL_SAME_SIZE(ompi_message_t)) {
        return "was configured differently, as with --enable-debug";
    }
    return NULL;
}

static int vkrdma_accel_open(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    const char *mismatch;
    int length;

    PMPI_Get_library_version(version, &length);
    mismatch = vkrdma_accel_mismatch(version);
    if (mismatch == NULL) {
        return OPAL_SUCCESS;
    }

    vkrdma_error("the accelerator component was built for Open MPI %s, and "
                 "%.*s %s, so most MPI calls cannot take GPU buffers: build "
                 "with that Open MPI's headers (--with-ompi-src)",
                 VKRDMA_ACCEL_SERIES, (int)strcspn(version, ","), version,
                 mismatch);
    return OPAL_ERR_NOT_AVAILABLE;
}

static void vkrdma_accel_attach(const vkrdma_mpi_table_t *wrappers)
{
    __typeof__(vkrdma_mpi_attach) *attach = dlsym(RTLD_DEFAULT,
                                                  "vkrdma_mpi_attach");

    if (attach == NULL) {
        vkrdma_warn(
                "libvkrdma_mpi is not loaded, so I/O, accumulates and other "
                "calls cannot take GPU buffers: use vkrdma-run, or link "
                "with the flags of 'pkg-config --libs vkrdma'");
    } else if (!attach(VKRDMA_MPI_VERSION, wrappers, &vkrdma_mpi_real)) {
        vkrdma_error("the preloaded libvkrdma_mpi is not of release %s: "
                     "remove it from LD_PRELOAD",
                     VKRDMA_MPI_VERSION);
    }
}

static opal_accelerator_base_module_t *vkrdma_accel_init(void)
{
    __typeof__(vkrdma_mpi_watch_remap) *watch = dlsym(RTLD_DEFAULT,
                                                      "vkrdma_mpi_watch_remap");

    if (watch != NULL) {
        watch(ucm_vm_munmap);
    }

    vkrdma_accel_attach(&vkrdma_mpi_wrappers);
    if (vkrdma_mpi_real.Send != NULL) {
        vkrdma_mpi_workaround_install();
    }
    return &vkrdma_accel_module;
}

static void vkrdma_accel_finalize(opal_accelerator_base_module_t *module)
{
    if (vkrdma_mpi_real.Send != NULL) {
        vkrdma_accel_attach(NULL);
    }

    vkrdma_mpi_orphan_cleanup();
    vkrdma_mpi_pending_cleanup();
    vkrdma_mpi_window_cleanup();
    vkrdma_scratch_cleanup();
    vkrdma_mpi_host_cleanup();
    vkrdma_mpi_error_cleanup();
    vkrdma_mpi_job_cleanup();
}

opal_accelerator_base_component_t mca_accelerator_vkrdma_component = {
        .base_version         = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0,
                                 .mca_component_name = "vkrdma",
                                 MCA_BASE_MAKE_VERSION(component, OPAL_MAJOR_VERSION,
                                                       OPAL_MINOR_VERSION,
                                                       OPAL_RELEASE_VERSION),
                                 .mca_open_component = vkrdma_accel_open},
        .accelerator_init     = vkrdma_accel_init,
        .accelerator_finalize = vkrdma_accel_finalize};
