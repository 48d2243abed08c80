/*
 * The transfers of a link, which both ends make in step, and what they show.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "end.h"

#include <ucs/datastruct/string_buffer.h>
#include <ucs/sys/string.h>

#include <stdlib.h>

#define INFO_GUARD         INFO_RUN_SIZE
#define INFO_SIZE_FACTOR   4
#define INFO_TIMED_SECONDS 0.2
#define INFO_TOP_BITS      0x80808080u

/* Noise comes first. It leaves bytes behind that compression may not replace,
 * and a fault that it does not show depends on the data. */
typedef enum {
    INFO_DATA_NOISE,
    INFO_DATA_ZEROS,
    INFO_DATA_SMOOTH,
    INFO_DATA_LAST
} info_data_t;

typedef struct info_trial {
    info_op_t op;
    int from; /* The end that holds the source */
    /* This end's buffers stand for the other end's of the same kind too */
    info_memory_t *source, *target;
    info_data_t data;
    size_t length;
    int is_timed;
    unsigned count;
} info_trial_t;

typedef struct info_outcome {
    size_t staged, own_staged; /* Bytes, at both ends and at this one */
    double seconds;
    info_damage_t damage;
} info_outcome_t;

static const char info_cure_path[] =
        "Host memory crosses this link, so look between the NIC and the GPU: "
        "read the kernel's log for IOMMU faults, and turn off ACS on the PCIe "
        "switches between them. Until then, set UCX_VK_RDMA_ROUTES=staged.";

static const char info_cure_compression[] =
        "Set UCX_VK_RDMA_ROUTES=staged, which keeps the NIC away from this "
        "memory. A newer kernel or GPU driver may mend it: AMD's RDNA 4 needs "
        "Linux 6.18. Please send us this report.";

static const char info_cure_staging[] =
        "The bytes went through host memory, so suspect the copy to or from "
        "the GPU: try UCX_VK_RDMA_ENGINES=queue,stream and "
        "UCX_VK_RDMA_PIN_MIN=inf. Please send us this report.";

static info_memory_t *info_host, *info_gpu;
static uint8_t *info_expected;


static const char *info_data_name(info_data_t data)
{
    static const char *const names[] = {"noise", "zeros", "a shader's fill"};

    return ((data == INFO_DATA_SMOOTH) && (info_gpu->paint == NULL)) ?
                   "repeated words" :
                   names[data];
}

/* No byte of the message equals the one that it replaces. Where the message is
 * compressible, so is the memory that receives it. */
static void info_choose_patterns(info_data_t data, info_pattern_t *message,
                                 info_pattern_t *background)
{
    static uint32_t serial;
    uint32_t seed = ++serial * 0x1000193u;
    uint32_t top  = ((data == INFO_DATA_NOISE) && (serial % 2)) ? 0 :
                                                                  INFO_TOP_BITS;

    *message    = (info_pattern_t){seed, ~INFO_TOP_BITS, top,
                                   data != INFO_DATA_NOISE};
    *background = (info_pattern_t){~seed, ~INFO_TOP_BITS, top ^ INFO_TOP_BITS,
                                   data != INFO_DATA_NOISE};
    if (data != INFO_DATA_NOISE) {
        background->keep = 0;
    }

    if (data == INFO_DATA_ZEROS) {
        message->keep = message->set = 0;
        background->set              = INFO_TOP_BITS;
    }
}

static size_t info_offset(const info_trial_t *trial, int is_source)
{
    int is_aligned = trial->is_timed || (trial->data == INFO_DATA_ZEROS);

    return INFO_GUARD + (is_aligned ? 0 : is_source ? 3 : 65);
}

static size_t info_staged_bytes(void)
{
    uint64_t bytes;

    INFO_REQUIRE(vkrdma_counter_read, VKRDMA_COUNTER_STAGED, NULL, &bytes);
    return bytes;
}

static void info_trial_step(const info_trial_t *trial)
{
    int on_host = (trial->source == info_host) && (trial->target == info_host);
    int is_staged = (info_record->result.route == VKRDMA_ROUTE_STAGED) ||
                    (info_record->order.no_route[0] != '\0');

    info_step(on_host   ? info_cure_network :
              is_staged ? info_cure_staging :
                          info_cure_path,
              trial->length * trial->count,
              "moving %s of %s from %s to %s memory by %s",
              info_size_name(trial->length), info_data_name(trial->data),
              (trial->source == info_host) ? "host" : "GPU",
              (trial->target == info_host) ? "host" : "GPU",
              info_op_names[trial->op]);
}

/* The transfer itself, between two meetings of the ends. */
static info_outcome_t info_trial_move(const info_trial_t *trial, int is_source)
{
    info_memory_t *own  = is_source ? trial->source : trial->target;
    info_memory_t *peer = is_source ? trial->target : trial->source;
    size_t staged       = info_staged_bytes();
    double start;

    info_trial_step(trial);
    if (trial->op != INFO_OP_SEND) {
        info_ucp_map(trial->source);
        info_ucp_map(trial->target);
    }

    info_ucp_swap(NULL, NULL, 0);
    info_ucp_is_timed = trial->is_timed;
    start             = vkrdma_now();
    info_ucp_move(trial->op, is_source,
                  UCS_PTR_BYTE_OFFSET(own->address,
                                      info_offset(trial, is_source)),
                  peer, info_offset(trial, !is_source), trial->length,
                  trial->count);
    info_ucp_swap(NULL, NULL, 0);
    info_ucp_is_timed = 0;
    return (info_outcome_t){.seconds    = vkrdma_now() - start,
                            .own_staged = info_staged_bytes() - staged};
}

static void
info_judge(info_verdict_t verdict, const char *cause, const char *cure)
{
    info_result_t *result = &info_record->result;

    if (verdict > result->verdict) {
        ucs_strncpy_safe(result->cause, cause, sizeof(result->cause));
        ucs_strncpy_safe(result->cure, cure, sizeof(result->cure));
        result->verdict = verdict;
    }
}

/* Look before the GPU uses the buffer again, which may bring it back. */
static void info_check_place(void)
{
    info_result_t *result = &info_record->result;

    if (result->place != INFO_PLACE_MOVED) {
        result->place = info_place_find(info_gpu);
    }

    if (result->place == INFO_PLACE_MOVED) {
        info_judge(INFO_VERDICT_MOVED,
                   "The driver moved the buffer from video memory to system "
                   "memory, where shaders are slow. It does so when a NIC "
                   "cannot reach the GPU over PCIe, or video memory is full.",
                   "Free some video memory, enable Resizable BAR, and use a "
                   "kernel with CONFIG_PCI_P2PDMA and a NIC on the GPU's PCIe "
                   "switch. Until then, set UCX_VK_RDMA_ROUTES=staged.");
    }
}

/* Returns the outcome as the target has found it. */
static info_outcome_t info_trial_run(const info_trial_t *trial)
{
    int is_source      = (trial->from == info_record->order.index);
    info_memory_t *own = is_source ? trial->source : trial->target;
    size_t offset      = info_offset(trial, is_source);
    size_t span        = vkrdma_align_up(offset + trial->length + INFO_GUARD,
                                         INFO_RUN_SIZE);
    info_pattern_t message, background;
    info_outcome_t mine, theirs, both;

    info_choose_patterns(trial->data, &message, &background);
    info_step(info_cure_driver, span, "filling a buffer");
    info_fill(own, is_source ? &message : &background, span);

    mine = info_trial_move(trial, is_source);
    if ((own == info_gpu) && (trial->data == INFO_DATA_NOISE)) {
        info_check_place();
    }

    if (!is_source) {
        info_step(info_cure_driver, span, "reading a buffer back");
        info_pattern_write(&background, 0, info_expected, span);
        info_pattern_write(&message, info_offset(trial, 1),
                           info_expected + offset, trial->length);
        mine.damage = info_compare(own, info_expected, span, offset,
                                   trial->length);
    }

    info_trial_step(trial);
    info_ucp_swap(&mine, &theirs, sizeof(mine));
    both            = is_source ? theirs : mine;
    both.staged     = mine.own_staged + theirs.own_staged;
    both.own_staged = mine.own_staged;

    /* The link must not be blamed for a source that was wrong already */
    if (is_source && (both.damage.count > 0)) {
        info_step(info_cure_driver, span, "reading the source back");
        info_pattern_write(&message, 0, info_expected, span);
        if (info_compare(own, info_expected, span, 0, span).count > 0) {
            info_give_up("the comparison", "it is not what was written");
        }
    }

    return both;
}

/* Say which GPU the fault follows when host memory stands in for the other. */
static const char *info_locate(const info_trial_t *trial)
{
    static const char *const texts[] = {
            "", ". The NIC reads the source GPU's memory wrongly",
            ". The NIC writes the target GPU's memory wrongly",
            ". The NIC both reads and writes GPU memory wrongly"};
    info_trial_t reading = *trial, writing = *trial;
    int in_reading, in_writing;

    reading.target = writing.source = info_host;
    in_reading                      = info_trial_run(&reading).damage.count > 0;
    in_writing                      = info_trial_run(&writing).damage.count > 0;
    return texts[in_reading + (2 * in_writing)];
}

/* The NIC has touched GPU memory unless both ends have staged every byte. */
static void
info_explain_damage(const info_trial_t *trial, const info_outcome_t *outcome)
{
    const info_damage_t *damage = &outcome->damage;
    int is_direct               = (trial->source == info_gpu) &&
                    (outcome->staged < 2 * trial->length * trial->count);
    int compresses   = is_direct && (trial->data != INFO_DATA_NOISE);
    const char *side = is_direct ? info_locate(trial) : "";

    info_ucp_swap(NULL, NULL, 0);
    if (trial->from == info_record->order.index) {
        return;
    }

    info_trial_step(trial);
    if (compresses || (!is_direct && (outcome->staged > 0))) {
        ucs_strncpy_safe(info_record->step.cure,
                         compresses ? info_cure_compression : info_cure_staging,
                         sizeof(info_record->step.cure));
    }

    info_record_fail(info_record,
                     "%zu bytes came out wrong, %zu of them outside the "
                     "message; byte %zd is 0x%02x, not 0x%02x%s%s",
                     damage->count, damage->outside, damage->first,
                     damage->found, damage->expected, side,
                     compresses ? ". Noise arrives intact, so the GPU "
                                  "compresses this memory and the NIC does not "
                                  "know" :
                                  "");
}

static void info_explain_staging(const info_trial_t *trial)
{
    vkrdma_mem_attr_t attr    = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE};
    ucs_string_buffer_t cause = UCS_STRING_BUFFER_INITIALIZER;
    const char *cure;
    unsigned i;

    INFO_REQUIRE(vkrdma_query, info_gpu->address, &attr);
    if (info_record->order.no_route[0] != '\0') {
        ucs_string_buffer_appendf(&cause, "UCX gives no GPU memory to %s: %s.",
                                  info_record->order.device,
                                  info_record->order.no_route);
        cure = "Use an RDMA NIC that takes dma-bufs.";
    } else if (attr.route == VKRDMA_ROUTE_STAGED) {
        ucs_string_buffer_appendf(&cause, "The memory has no route to a NIC.");
        for (i = 0; i < VKRDMA_ROUTE_STAGED; ++i) {
            ucs_string_buffer_appendf(&cause, " Not %s: %s.",
                                      vkrdma_route_name(i), attr.refusals[i]);
        }
        cure = "Follow the advice above for cuda-dmabuf on an NVIDIA GPU, and "
               "for vulkan-dmabuf on any other.";
    } else {
        ucs_string_buffer_appendf(&cause,
                                  "This end has the route %s, yet UCX copied a "
                                  "%s of %s through host memory.",
                                  vkrdma_route_name(attr.route),
                                  info_op_names[trial->op],
                                  info_size_name(trial->length));
        cure = "If the other end has no route, mend that. UCX also stages "
               "between a GPU and a NIC on different CPU sockets: use a nearer "
               "NIC. Otherwise unset UCX_RNDV_THRESH and the like; "
               "UCX_PROTO_INFO=y shows what UCX chooses.";
    }

    info_judge(INFO_VERDICT_STAGED, ucs_string_buffer_cstr(&cause), cure);
    ucs_string_buffer_cleanup(&cause);
}

/* Run a trial and record it. Returns its seconds, or 0 if bytes were wrong. */
static double info_try(const info_trial_t *trial, int *is_staged_p)
{
    info_flow_t *flow      = &info_record->result.flows[trial->from][trial->op];
    info_outcome_t outcome = info_trial_run(trial);

    if (outcome.damage.count > 0) {
        info_explain_damage(trial, &outcome);
        return 0;
    }

    *is_staged_p |= (outcome.staged > 0);
    if (trial->length >= INFO_ZERO_COPY_MIN) {
        flow->staged += outcome.staged;
        if (outcome.own_staged > 0) {
            info_explain_staging(trial);
        }
    }

    return outcome.seconds;
}

/* Returns bytes per second, or 0 if bytes were wrong. The first transfer may
 * register the memory, so it counts only if it is slow enough to hide that. */
static double info_measure(info_op_t op, int from, info_memory_t *memory)
{
    info_trial_t trial = {.op       = op,
                          .from     = from,
                          .source   = memory,
                          .target   = memory,
                          .data     = INFO_DATA_NOISE,
                          .length   = info_record->order.max_size,
                          .is_timed = 1,
                          .count    = 1};
    int is_staged      = 0;
    double seconds     = info_try(&trial, &is_staged);

    if ((seconds > 0) && (seconds < INFO_TIMED_SECONDS)) {
        trial.count = ucs_min(2 + (INFO_TIMED_SECONDS / seconds),
                              INFO_BATCH_MAX);
        seconds     = info_try(&trial, &is_staged);
    }

    return (seconds > 0) ? (trial.count * trial.length / seconds) : 0;
}

/* Every size with every kind of data. Returns whether all were exact. */
static int info_sweep(info_op_t op, int from)
{
    const size_t max_size = info_record->order.max_size;
    info_flow_t *flow     = &info_record->result.flows[from][op];
    info_trial_t trial    = {op, from, info_gpu, info_gpu, .count = 1};
    size_t size;
    int is_staged;

    for (size = 1; flow->exact_to < max_size; size *= INFO_SIZE_FACTOR) {
        trial.length = ucs_min(size, max_size);
        is_staged    = 0;
        for (trial.data = 0; trial.data < INFO_DATA_LAST; ++trial.data) {
            if (info_try(&trial, &is_staged) == 0) {
                return 0;
            }
        }

        flow->exact_to = trial.length;
        if (is_staged || (flow->direct_from == 0)) {
            flow->direct_from = is_staged ? 0 : trial.length;
        }
    }

    flow->bandwidth = info_measure(op, from, info_gpu);
    return flow->bandwidth > 0;
}

static int info_measure_host(info_op_t op, int from)
{
    info_flow_t *flow = &info_record->result.flows[from][op];

    flow->host_bandwidth = info_measure(op, from, info_host);
    return flow->host_bandwidth > 0;
}

/* Sends come first, so that they meet memory that nobody has registered. */
static int info_for_each_flow(int (*run)(info_op_t op, int from))
{
    info_op_t op;
    int from;

    for (op = 0; op < INFO_OP_LAST; ++op) {
        for (from = 0; from < info_record->order.directions; ++from) {
            if (!run(op, from)) {
                return 0;
            }
        }
    }

    return 1;
}

/* Host memory comes first, to tell a fault of the network from the GPU's. */
void info_trials_run(info_memory_t *host, info_memory_t *gpu)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE};

    info_host     = host;
    info_gpu      = gpu;
    info_expected = info_host_alloc(host->size);

    info_step(info_cure_path, gpu->size, "finding the route of GPU memory");
    INFO_REQUIRE(vkrdma_query, gpu->address, &attr);
    info_record->result.route = attr.route;

    if (info_for_each_flow(info_measure_host) &&
        info_for_each_flow(info_sweep)) {
        info_judge(INFO_VERDICT_PASSED, "", "");
    }

    free(info_expected);
}
