/*
 * Prints the survey for people, within 80 columns.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "survey.h"

#include <stdarg.h>
#include <string.h>

#define INFO_VALUE_COLUMN 18
#define INFO_LINE_WIDTH   80


/* A label, and a value that is broken at spaces. */
static UCS_F_PRINTF(3, 4) void info_line(FILE *out, const char *label,
                                         const char *format, ...)
{
    char text[1024], *word, *rest;
    int column;
    va_list ap;

    va_start(ap, format);
    vsnprintf(text, sizeof(text), format, ap);
    va_end(ap);

    column = fprintf(out, "  %-*s", INFO_VALUE_COLUMN - 3, label);
    for (word = strtok_r(text, " ", &rest); word != NULL;
         word = strtok_r(NULL, " ", &rest)) {
        if ((column >= INFO_VALUE_COLUMN) &&
            (column + 1 + strlen(word) > INFO_LINE_WIDTH)) {
            column = fprintf(out, "\n%*s", INFO_VALUE_COLUMN + 1, "") - 1;
        }

        column += fprintf(out, " %s", word);
    }

    fputc('\n', out);
}

static void info_text_nic(FILE *out, const vkrdma_nic_t *nic)
{
    fprintf(out, "\nNIC %s\n", nic->name);
    if (nic->pci[0] != '\0') {
        info_line(out, "PCI", "%s", nic->pci);
    }

    if (nic->model[0] != '\0') {
        info_line(out, "model", "%s", nic->model);
    }

    if (nic->unused != NULL) {
        info_line(out, "used by UCX", "no: %s", nic->unused);
        return;
    }

    info_line(out, "used by UCX", "yes");
    info_line(out, "dma-buf", "%s%s", (nic->no_dmabuf == NULL) ? "yes" : "no: ",
              (nic->no_dmabuf == NULL) ? "" : nic->no_dmabuf);
    info_line(out, "nvidia-peermem", "%s",
              (nic->native_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) ? "yes" :
                                                                    "no");
}

static void info_text_link(FILE *out, const char *label,
                           const vkrdma_nic_t *nic, const info_link_t *link)
{
    if (link->refusal != NULL) {
        info_line(out, label, "no: %s", link->refusal);
    } else if (!link->is_tested) {
        info_line(out, label, "yes: %s registers it", nic->name);
    } else if (link->failure[0] == '\0') {
        info_line(out, label, "verified: %s copied %zu bytes exactly",
                  nic->name, (size_t)INFO_VERIFY_LENGTH);
    } else {
        info_line(out, label, "FAILED: the copy by %s: %s", nic->name,
                  link->failure);
    }
}

static void info_text_route(FILE *out, const info_survey_t *survey,
                            const char *label, const info_route_t *route)
{
    const vkrdma_nic_t *nic;
    unsigned i;

    if (route->refusal != NULL) {
        info_line(out, label, "no: %s", route->refusal);
        return;
    } else if (survey->no_nic != NULL) {
        info_line(out, label, "offered by the GPU; no NIC to try it on");
    }

    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        if (nic->unused == NULL) {
            info_text_link(out, label, nic, &route->links[i]);
            label = "";
        }
    }
}

static void info_text_heading(FILE *out, const info_gpu_t *info)
{
    unsigned i;

    if (info->kind != VKRDMA_KIND_VULKAN) {
        fprintf(out, "\nCUDA memory on %s\n", info->gpu->name);
        return;
    }

    fprintf(out, "\nGPU %u: %s%s\n  %-*s", info->index, info->gpu->name,
            info->is_default ? " (default)" : "", INFO_VALUE_COLUMN - 2,
            "UUID");
    info_print_uuid(out, info->gpu->uuid);
    fputc('\n', out);
    if (info->gpu->pci[0] != '\0') {
        info_line(out, "PCI", "%s", info->gpu->pci);
    }

    info_line(out, "driver", "%s", info->driver);
    for (i = 0; i < INFO_EXTENSION_COUNT; ++i) {
        info_line(out, (i == 0) ? "extensions" : "", "%s: %s",
                  info_extensions[i], info->has_extension[i] ? "yes" : "no");
    }
}

static void
info_text_gpu(FILE *out, const info_survey_t *survey, const info_gpu_t *info)
{
    const char *label = "copy engines";
    unsigned i;

    info_text_heading(out, info);
    if (info->status != UCS_OK) {
        info_line(out, "memory", "cannot be allocated: %s",
                  ucs_status_string(info->status));
        return;
    }

    for (i = 0; i < VKRDMA_ENGINE_LAST; ++i) {
        if (info->memory.engines & VKRDMA_BIT(i)) {
            info_line(out, label, "%s", vkrdma_engine_name(i));
            label = "";
        }
    }

    info_line(out, "to local peers", "%s",
              vkrdma_peer_route_name(info->memory.peer_route));
    info_line(out, "to NICs", "%s", vkrdma_route_name(info->memory.route));
    for (i = 0; i < VKRDMA_ROUTE_STAGED; ++i) {
        info_text_route(out, survey, vkrdma_route_name(i), &info->routes[i]);
    }
}

void info_print_text(FILE *out, const info_survey_t *survey)
{
    const vkrdma_nic_t *nic;
    unsigned i;

    fprintf(out, "vk_rdma %s, UCX %s, %s %s %s\n", vkrdma_version(),
            survey->ucx_version, survey->system.sysname, survey->system.release,
            survey->system.machine);
    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        info_text_nic(out, nic);
    }

    if (survey->no_nic != NULL) {
        fprintf(out, "\nNo NIC: %s\n", survey->no_nic);
    }

    if (survey->gpu_count == 0) {
        fprintf(out, "\nNo GPU: install a Vulkan driver, or name one in "
                     "VK_DRIVER_FILES\n");
    }

    for (i = 0; i < survey->gpu_count; ++i) {
        info_text_gpu(out, survey, &survey->gpus[i]);
    }

    if (survey->verify) {
        fprintf(out, "\nverify: %s (%u copies exact, %u failed)\n",
                info_verdict(survey), survey->passed, survey->failed);
    }
}
