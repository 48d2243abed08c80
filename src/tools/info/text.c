/*
 * Prints the report for people, within 80 columns.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "print.h"

#include <ucs/datastruct/string_buffer.h>

#include <stdarg.h>
#include <string.h>

#define INFO_VALUE_COLUMN 18
#define INFO_LINE_WIDTH   80


/* A label, and a value that is broken at spaces. */
static UCS_F_PRINTF(3, 4) void info_line(FILE *out, const char *label,
                                         const char *format, ...)
{
    char text[2048], *word, *rest;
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

static void info_text_reach(FILE *out, const char *label,
                            const vkrdma_nic_t *nic, const info_reach_t *reach)
{
    if (reach->refusal != NULL) {
        info_line(out, label, "no: %s", reach->refusal);
    } else if (!reach->is_tested) {
        info_line(out, label, "yes: %s registers it", nic->name);
    } else if (reach->failure[0] == '\0') {
        info_line(out, label, "verified: %s copied %zu bytes exactly",
                  nic->name, (size_t)INFO_VERIFY_LENGTH);
    } else {
        info_line(out, label, "FAILED: the copy by %s: %s", nic->name,
                  reach->failure);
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
            info_text_reach(out, label, nic, &route->reaches[i]);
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

static void info_text_node(FILE *out, const info_survey_t *survey)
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
}

static void info_text_peer(FILE *out, const info_survey_t *survey)
{
    fprintf(out, "\nRank 1, on %s\n", survey->system.nodename);
    info_text_node(out, survey);
}

static void
info_text_memory(FILE *out, const char *label, const info_end_t *end)
{
    static const char *const places[] = {
            [INFO_PLACE_UNCHECKED] = "",
            [INFO_PLACE_UNKNOWN]   = "; the driver does not tell where it lies",
            [INFO_PLACE_VIDEO]     = "; in video memory",
            [INFO_PLACE_SYSTEM] =
                    "; in system memory, as this GPU has no other",
            [INFO_PLACE_MOVED] = "; MOVED from video memory to system memory"};

    info_line(out, label, "%s%s", end->order.gpu, places[end->result.place]);
}

static void
info_text_flow(FILE *out, const char *label, const info_flow_t *flow)
{
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    const char *route        = info_flow_route(flow);

    if (flow->exact_to == 0) {
        ucs_string_buffer_appendf(&text, "not verified");
    } else {
        ucs_string_buffer_appendf(&text, "exact to %s",
                                  info_size_name(flow->exact_to));
    }

    if (route != NULL) {
        ucs_string_buffer_appendf(&text, "; %s", route);
        if (flow->staged == 0) {
            ucs_string_buffer_appendf(&text, " from %s",
                                      info_size_name(flow->direct_from));
        }
    }

    if (flow->bandwidth > 0) {
        ucs_string_buffer_appendf(&text, "; %.0f MB/s, host %.0f",
                                  flow->bandwidth * 1e-6,
                                  flow->host_bandwidth * 1e-6);
    }

    info_line(out, label, "%s", ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
}

static void info_text_flows(FILE *out, const info_end_t *end)
{
    char label[INFO_VALUE_COLUMN];
    int op, from;

    info_line(out, "transport", "%s", end->result.transport);
    info_line(out, "data", "noise, zeros and %s, from 1 B",
              end->result.has_shader ?
                      "a shader's fill" :
                      "repeated words (no shader was at hand)");
    for (op = 0; op < INFO_OP_LAST; ++op) {
        for (from = 0; from < end->order.directions; ++from) {
            snprintf(label, sizeof(label), "%s %d to %d", info_op_names[op],
                     from != 0, from == 0);
            info_text_flow(out,
                           (end->order.directions > 1) ? label :
                                                         info_op_names[op],
                           &end->result.flows[from][op]);
        }
    }
}

/* What both ends have found is said once. */
static void
info_text_findings(FILE *out, const info_link_t *link, int has_ranks)
{
    const info_result_t *result;
    int is_shared = !strcmp(link->ends[0].result.cause,
                            link->ends[1].result.cause);
    char label[INFO_VALUE_COLUMN];
    int i;

    for (i = 0; i < (is_shared ? 1 : 2); ++i) {
        result = &link->ends[i].result;
        if (result->cause[0] != '\0') {
            snprintf(label, sizeof(label),
                     (has_ranks && !is_shared) ? "cause, rank %d" : "cause", i);
            info_line(out, label, "%s", result->cause);
            info_line(out, "cure", "%s", result->cure);
        }
    }
}

static void info_text_link(FILE *out, const info_link_t *link, int has_ranks)
{
    const info_end_t *ends = link->ends;

    fprintf(out, "\nLink: %s memory ", vkrdma_kind_name(ends[0].order.kind));
    if (has_ranks) {
        fputs("between the ranks\n", out);
        info_line(out, "rank 0", "%s on %s", ends[0].order.device,
                  ends[0].order.host);
        info_text_memory(out, "", &ends[0]);
        info_line(out, "rank 1", "%s on %s", ends[1].order.device,
                  ends[1].order.host);
        info_text_memory(out, "", &ends[1]);
    } else {
        fprintf(out, "through %s, between two processes\n",
                ends[0].order.device);
        info_text_memory(out, "source", &ends[0]);
        info_text_memory(out, "target", &ends[1]);
    }

    if (ends[0].result.transport[0] != '\0') {
        info_text_flows(out, &ends[0]);
    }

    info_line(out, "result", "%s", info_verdict_name(info_link_verdict(link)));
    info_text_findings(out, link, has_ranks);
}

static void info_text_report(FILE *out, const info_survey_t *survey,
                             const char *peer, const info_verify_t *verify)
{
    unsigned i;

    if (peer != NULL) {
        fprintf(out, "Rank 0, on %s\n", survey->system.nodename);
    }

    info_text_node(out, survey);
    fputs((peer != NULL) ? peer : "", out);
    if (verify == NULL) {
        return;
    }

    for (i = 0; i < verify->link_count; ++i) {
        info_text_link(out, &verify->links[i], peer != NULL);
    }

    if (verify->untried[0] != '\0') {
        fprintf(out, "\nNot tried: %s\n", verify->untried);
    }

    fprintf(out, "\nverify: %s\n", info_verdict_name(verify->verdict));
}

const info_printer_t info_text_printer = {info_text_peer, info_text_report};
