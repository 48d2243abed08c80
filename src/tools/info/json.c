/*
 * Prints the report as JSON. vkrdma-info(1) documents the members.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "print.h"

typedef struct info_json {
    FILE *out;
    int depth;
    int is_first; /* The open object or array is still empty */
} info_json_t;


static void info_json_quote(FILE *out, const char *text)
{
    fputc('"', out);
    for (; *text != '\0'; ++text) {
        if ((unsigned char)*text < ' ') {
            fprintf(out, "\\u%04x", *text);
        } else {
            fprintf(out, "%s%c",
                    ((*text == '"') || (*text == '\\')) ? "\\" : "", *text);
        }
    }
    fputc('"', out);
}

/* Begin a member, or with no name an element; its value goes to the result. */
static FILE *info_json_next(info_json_t *json, const char *name)
{
    if (json->depth > 0) {
        fprintf(json->out, "%s\n%*s", json->is_first ? "" : ",",
                2 * json->depth, "");
    }

    if (name != NULL) {
        fprintf(json->out, "\"%s\": ", name);
    }

    json->is_first = 0;
    return json->out;
}

static void info_json_open(info_json_t *json, const char *name, char bracket)
{
    fputc(bracket, info_json_next(json, name));
    ++json->depth;
    json->is_first = 1;
}

static void info_json_close(info_json_t *json, char bracket)
{
    --json->depth;
    if (!json->is_first) {
        fprintf(json->out, "\n%*s", 2 * json->depth, "");
    }

    fputc(bracket, json->out);
    json->is_first = 0;
}

/* NULL and "" are null. */
static void
info_json_string(info_json_t *json, const char *name, const char *value)
{
    if ((value == NULL) || (value[0] == '\0')) {
        fputs("null", info_json_next(json, name));
    } else {
        info_json_quote(info_json_next(json, name), value);
    }
}

static void info_json_bool(info_json_t *json, const char *name, int value)
{
    fputs(value ? "true" : "false", info_json_next(json, name));
}

static void info_json_nic(info_json_t *json, const vkrdma_nic_t *nic)
{
    info_json_open(json, NULL, '{');
    info_json_string(json, "name", nic->name);
    info_json_string(json, "pci", nic->pci);
    info_json_string(json, "model", nic->model);
    info_json_string(json, "unused", nic->unused);
    info_json_string(json, "no_dmabuf", nic->no_dmabuf);
    info_json_bool(json, "nvidia_peermem",
                   (nic->native_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0);
    info_json_close(json, '}');
}

static void
info_json_route(info_json_t *json, const char *name, const info_route_t *route)
{
    const info_reach_t *reach;
    const vkrdma_nic_t *nic;
    unsigned i;

    info_json_open(json, name, '{');
    info_json_string(json, "refusal", route->refusal);
    info_json_open(json, "nics", '[');
    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        if ((route->refusal == NULL) && (nic->unused == NULL)) {
            reach = &route->reaches[i];
            info_json_open(json, NULL, '{');
            info_json_string(json, "name", nic->name);
            info_json_string(json, "refusal", reach->refusal);
            info_json_bool(json, "verified",
                           reach->is_tested && (reach->failure[0] == '\0'));
            info_json_string(json, "failure", reach->failure);
            info_json_close(json, '}');
        }
    }
    info_json_close(json, ']');
    info_json_close(json, '}');
}

static void info_json_vulkan(info_json_t *json, const info_gpu_t *info)
{
    unsigned i;

    fprintf(info_json_next(json, "index"), "%u", info->index);
    info_json_bool(json, "default", info->is_default);
    info_json_string(json, "driver", info->driver);
    info_json_open(json, "extensions", '{');
    for (i = 0; i < INFO_EXTENSION_COUNT; ++i) {
        info_json_bool(json, info_extensions[i], info->has_extension[i]);
    }
    info_json_close(json, '}');
}

static void info_json_memory(info_json_t *json, const info_gpu_t *info)
{
    unsigned i;

    info_json_open(json, "engines", '[');
    for (i = 0; i < VKRDMA_ENGINE_LAST; ++i) {
        if (info->memory.engines & VKRDMA_BIT(i)) {
            info_json_string(json, NULL, vkrdma_engine_name(i));
        }
    }
    info_json_close(json, ']');

    info_json_string(json, "peer_route",
                     vkrdma_peer_route_name(info->memory.peer_route));
    info_json_string(json, "route", vkrdma_route_name(info->memory.route));
    info_json_open(json, "routes", '{');
    for (i = 0; i < VKRDMA_ROUTE_STAGED; ++i) {
        info_json_route(json, vkrdma_route_name(i), &info->routes[i]);
    }
    info_json_close(json, '}');
}

static void info_json_gpu(info_json_t *json, const info_gpu_t *info)
{
    info_json_open(json, NULL, '{');
    info_json_string(json, "name", info->gpu->name);
    info_json_string(json, "memory", vkrdma_kind_name(info->kind));
    fputc('"', info_json_next(json, "uuid"));
    info_print_uuid(json->out, info->gpu->uuid);
    fputc('"', json->out);
    info_json_string(json, "pci", info->gpu->pci);
    if (info->kind == VKRDMA_KIND_VULKAN) {
        info_json_vulkan(json, info);
    }

    if (info->status == UCS_OK) {
        info_json_memory(json, info);
    } else {
        info_json_string(json, "error", ucs_status_string(info->status));
    }
    info_json_close(json, '}');
}

static void info_json_node(info_json_t *json, const info_survey_t *survey)
{
    const vkrdma_nic_t *nic;
    unsigned i;

    info_json_string(json, "version", vkrdma_version());
    info_json_string(json, "ucx", survey->ucx_version);
    info_json_string(json, "kernel", survey->system.release);
    info_json_string(json, "no_nic", survey->no_nic);

    info_json_open(json, "nics", '[');
    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        info_json_nic(json, nic);
    }
    info_json_close(json, ']');

    info_json_open(json, "gpus", '[');
    for (i = 0; i < survey->gpu_count; ++i) {
        info_json_gpu(json, &survey->gpus[i]);
    }
    info_json_close(json, ']');
}

/* The members of an object that is itself a member of the report. */
static void info_json_peer(FILE *out, const info_survey_t *survey)
{
    info_json_node(&(info_json_t){.out = out, .depth = 2, .is_first = 1},
                   survey);
}

/* 0 is null. */
static void info_json_number(info_json_t *json, const char *name, double value)
{
    fprintf(info_json_next(json, name), (value == 0) ? "null" : "%.0f", value);
}

static void info_json_end(info_json_t *json, const info_end_t *end)
{
    static const char *const places[] = {[INFO_PLACE_UNCHECKED] = NULL,
                                         [INFO_PLACE_UNKNOWN]   = "unknown",
                                         [INFO_PLACE_VIDEO]     = "video",
                                         [INFO_PLACE_SYSTEM]    = "system",
                                         [INFO_PLACE_MOVED]     = "moved"};

    info_json_open(json, NULL, '{');
    info_json_string(json, "host", end->order.host);
    info_json_string(json, "device", end->order.device);
    info_json_string(json, "transport", end->result.transport);
    info_json_string(json, "gpu", end->order.gpu);
    info_json_string(json, "placement", places[end->result.place]);
    info_json_bool(json, "shader", end->result.has_shader);
    info_json_string(json, "cause", end->result.cause);
    info_json_string(json, "cure", end->result.cure);
    info_json_close(json, '}');
}

static void info_json_flow(info_json_t *json, info_op_t op, int from,
                           const info_flow_t *flow)
{
    info_json_open(json, NULL, '{');
    info_json_string(json, "operation", info_op_names[op]);
    fprintf(info_json_next(json, "from"), "%d", from);
    info_json_number(json, "exact_to", flow->exact_to);
    info_json_string(json, "route", info_flow_route(flow));
    info_json_number(json, "direct_from", flow->direct_from);
    fprintf(info_json_next(json, "staged_bytes"), "%zu", flow->staged);
    info_json_number(json, "bandwidth", flow->bandwidth);
    info_json_number(json, "host_bandwidth", flow->host_bandwidth);
    info_json_close(json, '}');
}

static void info_json_link(info_json_t *json, const info_link_t *link)
{
    const info_end_t *ends = link->ends;
    int op, from;

    info_json_open(json, NULL, '{');
    info_json_string(json, "memory", vkrdma_kind_name(ends[0].order.kind));
    info_json_string(json, "result",
                     info_verdict_name(info_link_verdict(link)));
    info_json_open(json, "ends", '[');
    info_json_end(json, &ends[0]);
    info_json_end(json, &ends[1]);
    info_json_close(json, ']');

    info_json_open(json, "transfers", '[');
    for (op = 0; op < INFO_OP_LAST; ++op) {
        for (from = 0; from < ends[0].order.directions; ++from) {
            info_json_flow(json, op, from, &ends[0].result.flows[from][op]);
        }
    }
    info_json_close(json, ']');
    info_json_close(json, '}');
}

static void info_json_report(FILE *out, const info_survey_t *survey,
                             const char *peer, const info_verify_t *verify)
{
    info_json_t json = {.out = out};
    unsigned i;

    info_json_open(&json, NULL, '{');
    info_json_node(&json, survey);
    if (peer != NULL) {
        fprintf(info_json_next(&json, "peer"), "{%s\n  }", peer);
    }

    if (verify != NULL) {
        info_json_open(&json, "links", '[');
        for (i = 0; i < verify->link_count; ++i) {
            info_json_link(&json, &verify->links[i]);
        }
        info_json_close(&json, ']');
        info_json_string(&json, "untried", verify->untried);
    }

    info_json_string(&json, "verify",
                     (verify != NULL) ? info_verdict_name(verify->verdict) :
                                        NULL);
    info_json_close(&json, '}');
    fputc('\n', out);
}

const info_printer_t info_json_printer = {info_json_peer, info_json_report};
