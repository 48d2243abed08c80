/*
 * Chooses the links of --verify, and takes their ends through the phases.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "verify.h"

#include "child.h"

#include <ucs/sys/string.h>

#include <err.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INFO_WATCH_USEC 20000

/* What a node can take part with. */
typedef struct info_resources {
    size_t max_size;
    unsigned device_count;
    int has_kind[INFO_KIND_COUNT];
    int has_failed; /* In the survey */
} info_resources_t;

typedef struct info_node {
    info_resources_t resources;
    const info_gpu_t *gpus[INFO_KIND_COUNT];
    /* NULL for a --device that has no RDMA */
    const vkrdma_nic_t *nics[VKRDMA_NIC_MAX];
} info_node_t;

static const char *const info_kind_names[INFO_KIND_COUNT] = {"Vulkan", "CUDA"};


static int info_nic_is_named(const vkrdma_nic_t *nic, const char *device)
{
    size_t length = strcspn(device, ":");

    return (strncmp(nic->name, device, length) == 0) &&
           (nic->name[length] == '\0');
}

static void info_find_nics(const char *device, info_node_t *node)
{
    const vkrdma_nic_t *nic;
    unsigned i;

    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        if ((device != NULL) && !info_nic_is_named(nic, device)) {
            continue;
        }

        if (nic->unused == NULL) {
            node->nics[node->resources.device_count++] = nic;
        } else if (device != NULL) {
            errx(EXIT_FAILURE, "--device=%s: UCX does not use it, because %s",
                 device, nic->unused);
        }
    }

    if ((device == NULL) || (node->resources.device_count > 0)) {
        return;
    }

    if (if_nametoindex(device) == 0) {
        errx(EXIT_FAILURE,
             "--device=%s: this node has no such device; 'ucx_info -d' lists "
             "them",
             device);
    }

    node->resources.device_count = 1;
}

/* A program's memory is on the default GPU of its kind. */
static void info_find_gpus(const info_survey_t *survey, info_node_t *node)
{
    const info_gpu_t *info;
    int is_cuda;

    for (info = survey->gpus; info < survey->gpus + survey->gpu_count; ++info) {
        is_cuda = (info->kind != VKRDMA_KIND_VULKAN);
        if (is_cuda || info->is_default) {
            node->gpus[is_cuda]               = info;
            node->resources.has_kind[is_cuda] = 1;
        }
    }
}

static void info_order_device(const info_verify_t *verify,
                              const vkrdma_nic_t *nic, info_order_t *order)
{
    const char *no_route = NULL;

    if ((nic == NULL) ||
        ((verify->device != NULL) && (strchr(verify->device, ':') != NULL))) {
        ucs_strncpy_safe(order->device, verify->device, sizeof(order->device));
    } else {
        ucs_snprintf_safe(order->device, sizeof(order->device), "%s:%u",
                          nic->name, nic->port);
    }

    if (nic == NULL) {
        no_route = "it is not an RDMA NIC";
    } else if ((order->kind == VKRDMA_KIND_VULKAN) ||
               !(nic->native_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA))) {
        no_route = nic->no_dmabuf;
    }

    if (no_route != NULL) {
        ucs_strncpy_safe(order->no_route, no_route, sizeof(order->no_route));
    }
}

static int info_has_failed(const info_record_t *record)
{
    return record->result.verdict == INFO_VERDICT_FAILED;
}

/* Wait until this node's ends have completed a phase, or either end has failed.
 * Returns whether one of this node's has. */
static int info_watch(const info_verify_t *verify, info_child_t *children,
                      unsigned count, info_phase_t phase)
{
    unsigned i, done;

    for (;;) {
        for (i = done = 0; i < count; ++i) {
            if (info_child_poll(&children[i], phase, verify->survey->timeout)) {
                if (info_has_failed(children[i].record)) {
                    return 1;
                }
                ++done;
            }
        }

        if ((done == count) ||
            ((verify->job != NULL) && verify->job->has_bad_news())) {
            return 0;
        }

        usleep(INFO_WATCH_USEC);
    }
}

/* Both ends are children of this process, or one is of the other rank. */
static void info_try_link(const info_verify_t *verify, info_order_t order,
                          info_link_t *link)
{
    static info_record_t own, remote;
    const info_job_t *job     = verify->job;
    unsigned count            = (job == NULL) ? 2 : 1, i;
    info_record_t *records[2] = {&remote, &remote};
    info_child_t children[2];
    info_phase_t phase;
    int has_failed = 0;

    for (i = 0; i < count; ++i) {
        order.index = (job == NULL) ? (int)i : job->rank;
        info_child_start(&children[i], &order);
        records[order.index] = children[i].record;
    }

    for (phase = INFO_PHASE_OPEN; !has_failed && (phase <= INFO_PHASE_CLOSE);
         ++phase) {
        has_failed = info_watch(verify, children, count, phase);
        if (job != NULL) {
            /* The end may still run, and both ranks must judge alike */
            memcpy(&own, children[0].record, sizeof(own));
            records[job->rank] = &own;
            job->swap(&own, sizeof(own), &remote, sizeof(remote), has_failed);
            has_failed = info_has_failed(&own) || info_has_failed(&remote);
        }

        for (i = 0; (i < count) && !has_failed; ++i) {
            info_child_release(&children[i], phase,
                               records[!children[i].record->order.index]);
        }
    }

    for (i = 0; i < 2; ++i) {
        link->ends[i] = (info_end_t){records[i]->order, records[i]->result};
    }

    for (i = 0; i < count; ++i) {
        info_child_stop(&children[i]);
    }
}

/* The n-th NIC of one node meets the n-th of the other, as on a cluster with
 * one rail for each NIC. The node with fewer starts again from its first. */
static void info_try_kind(info_verify_t *verify, const info_node_t *node,
                          const info_gpu_t *gpu, unsigned link_count)
{
    info_order_t order;
    info_link_t *link;
    unsigned i;

    for (i = 0; i < link_count; ++i) {
        order = (info_order_t){.directions = (verify->job == NULL) ? 1 : 2,
                               .max_size   = verify->max_size,
                               .kind       = gpu->kind};
        memcpy(order.uuid, gpu->gpu->uuid, sizeof(order.uuid));
        ucs_strncpy_safe(order.gpu, gpu->gpu->name, sizeof(order.gpu));
        ucs_strncpy_safe(order.host, verify->survey->system.nodename,
                         sizeof(order.host));
        info_order_device(verify, node->nics[i % node->resources.device_count],
                          &order);

        link = &verify->links[verify->link_count++];
        info_try_link(verify, order, link);
        verify->verdict = ucs_max(verify->verdict, info_link_verdict(link));
    }
}

/* Records pass between the ranks as they lie in memory. */
static void info_meet(const info_job_t *job, const info_resources_t *own,
                      info_resources_t *other)
{
    char *version = info_job_swap_text(job, vkrdma_version());

    if (strcmp(version, vkrdma_version()) != 0) {
        errx(EXIT_FAILURE,
             "this rank has vk_rdma %s and the other %s: install the same "
             "release on both nodes",
             vkrdma_version(), version);
    }

    free(version);
    job->swap(own, sizeof(*own), other, sizeof(*other), 0);
}

static void info_note_lack(info_verify_t *verify, int is_here, const char *what)
{
    if (verify->job == NULL) {
        ucs_snprintf_safe(verify->untried, sizeof(verify->untried),
                          "this node has no %s", what);
    } else {
        ucs_snprintf_safe(verify->untried, sizeof(verify->untried),
                          "rank %d has no %s",
                          is_here ? verify->job->rank : !verify->job->rank,
                          what);
    }
}

void info_verify(info_verify_t *verify, const info_survey_t *survey)
{
    info_node_t node      = {.resources = {.max_size   = verify->max_size,
                                           .has_failed = survey->copy_failed}};
    info_resources_t *own = &node.resources, other;
    unsigned kind;

    verify->survey = survey;
    info_find_nics(verify->device, &node);
    info_find_gpus(survey, &node);
    other = *own;
    if (verify->job != NULL) {
        info_meet(verify->job, own, &other);
    }

    verify->max_size = ucs_min(own->max_size, other.max_size);
    if (own->has_failed || other.has_failed) {
        verify->verdict = INFO_VERDICT_FAILED;
    }

    if ((own->device_count == 0) || (other.device_count == 0)) {
        info_note_lack(verify, own->device_count == 0,
                       "RDMA NIC that UCX uses");
        return;
    }

    for (kind = 0; kind < INFO_KIND_COUNT; ++kind) {
        if (own->has_kind[kind] && other.has_kind[kind]) {
            info_try_kind(verify, &node, node.gpus[kind],
                          ucs_max(own->device_count, other.device_count));
        } else if (own->has_kind[kind] || other.has_kind[kind]) {
            info_note_lack(verify, !own->has_kind[kind], info_kind_names[kind]);
        }
    }

    if ((verify->link_count == 0) && (verify->untried[0] == '\0')) {
        info_note_lack(verify, 1, "GPU");
    }
}

info_verdict_t info_link_verdict(const info_link_t *link)
{
    return ucs_max(link->ends[0].result.verdict, link->ends[1].result.verdict);
}

const char *info_verdict_name(info_verdict_t verdict)
{
    static const char *const names[] = {"nothing to verify", "passed", "staged",
                                        "moved", "failed"};

    return names[verdict];
}

const char *info_flow_route(const info_flow_t *flow)
{
    if (flow->staged > 0) {
        return "staged";
    }

    return (flow->exact_to >= INFO_ZERO_COPY_MIN) ? "direct" : NULL;
}
