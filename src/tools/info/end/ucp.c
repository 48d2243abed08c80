/*
 * The connection to the other end: UCP on one network device, with no setting
 * that would change its choice of protocols.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "end.h"

#include <ucs/sys/string.h>

#include <sched.h>
#include <string.h>
#include <unistd.h>

#define INFO_TAG_CONTROL 1
#define INFO_TAG_DATA    2
#define INFO_LANES_MAX   64
#define INFO_REST_USEC   100

typedef struct info_key {
    uint64_t address;
    uint8_t packed[1024];
} info_key_t;

static struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
} info_ucp;

int info_ucp_is_timed;


void info_ucp_poll(void)
{
    if (ucp_worker_progress(info_ucp.worker) != 0) {
        return;
    }

    if (info_ucp_is_timed) {
        sched_yield();
    } else {
        usleep(INFO_REST_USEC);
    }
}

static void info_ucp_wait(ucs_status_ptr_t request, const char *call)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            info_ucp_poll();
        }

        ucp_request_free(request);
    }

    info_require(status, call);
}

static void info_ucp_flush(void)
{
    const ucp_request_param_t param = {0};

    info_ucp_wait(ucp_ep_flush_nbx(info_ucp.ep, &param), "ucp_ep_flush_nbx");
}

/* As for a rank on another node, the address has no shared memory in it. */
static void info_ucp_publish_address(void)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                            UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                              .address_flags =
                                      UCP_WORKER_ADDRESS_FLAG_NET_ONLY};

    INFO_REQUIRE(ucp_worker_query, info_ucp.worker, &attr);
    if (attr.address_length > sizeof(info_record->address)) {
        info_give_up("ucp_worker_query", "the address is too long");
    }

    memcpy(info_record->address, attr.address, attr.address_length);
    ucp_worker_release_address(info_ucp.worker, attr.address);
}

/* The library does not see ucp_config_modify(), so it settles the route among
 * all the NICs of the job, as it does for a program. */
void info_ucp_open(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    const ucp_worker_params_t worker_params = {0};
    ucp_config_t *config;

    info_step(info_cure_network, 0, "starting UCX on %s",
              info_record->order.device);
    INFO_REQUIRE(ucp_config_read, NULL, NULL, &config);
    INFO_REQUIRE(ucp_config_modify, config, "NET_DEVICES",
                 info_record->order.device);
    INFO_REQUIRE(ucp_init, &params, config, &info_ucp.context);
    ucp_config_release(config);
    INFO_REQUIRE(ucp_worker_create, info_ucp.context, &worker_params,
                 &info_ucp.worker);
    info_ucp_publish_address();
}

/* Bytes that took another way would prove nothing about the device. */
static void info_ucp_check_lanes(void)
{
    ucp_transport_entry_t lanes[INFO_LANES_MAX];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {.entries     = lanes,
                                         .num_entries = INFO_LANES_MAX,
                                         .entry_size  = sizeof(*lanes)}};
    unsigned i;

    INFO_REQUIRE(ucp_ep_query, info_ucp.ep, &attr);
    ucs_strncpy_safe(info_record->result.transport, lanes[0].transport_name,
                     sizeof(info_record->result.transport));
    for (i = 0; i < attr.transports.num_entries; ++i) {
        if (strcmp(lanes[i].device_name, info_record->order.device) != 0) {
            info_give_up("keeping UCX to that device", lanes[i].transport_name);
        }
    }
}

void info_ucp_connect(void)
{
    const ucp_ep_params_t params = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
            .address    = (ucp_address_t *)info_record->peer_address};

    info_step(info_cure_network, 0, "connecting through %s",
              info_record->order.device);
    INFO_REQUIRE(ucp_ep_create, info_ucp.worker, &params, &info_ucp.ep);
    info_ucp_swap(NULL, NULL, 0);
    info_ucp_flush();
    info_ucp_check_lanes();
}

void info_ucp_close(void)
{
    ucp_worker_destroy(info_ucp.worker);
    ucp_cleanup(info_ucp.context);
}

void info_ucp_swap(const void *mine, void *theirs, size_t size)
{
    const ucp_request_param_t param = {0};
    ucs_status_ptr_t receive = ucp_tag_recv_nbx(info_ucp.worker, theirs, size,
                                                INFO_TAG_CONTROL, UINT64_MAX,
                                                &param);

    info_ucp_wait(ucp_tag_send_nbx(info_ucp.ep, mine, size, INFO_TAG_CONTROL,
                                   &param),
                  "ucp_tag_send_nbx");
    info_ucp_wait(receive, "ucp_tag_recv_nbx");
}

void info_ucp_map(info_memory_t *memory)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = memory->address,
            .length  = memory->size};
    info_key_t mine = {.address = (uintptr_t)memory->address}, theirs;
    void *packed;
    size_t size;

    if (memory->memh != NULL) {
        return;
    }

    INFO_REQUIRE(ucp_mem_map, info_ucp.context, &params, &memory->memh);
    INFO_REQUIRE(ucp_rkey_pack, info_ucp.context, memory->memh, &packed, &size);
    if (size > sizeof(mine.packed)) {
        info_give_up("ucp_rkey_pack", "the key is too long");
    }

    memcpy(mine.packed, packed, size);
    ucp_rkey_buffer_release(packed);

    info_ucp_swap(&mine, &theirs, sizeof(mine));
    memory->peer_address = theirs.address;
    INFO_REQUIRE(ucp_ep_rkey_unpack, info_ucp.ep, theirs.packed,
                 &memory->peer_key);
}

void info_ucp_unmap(info_memory_t *memory)
{
    if (memory->memh != NULL) {
        ucp_rkey_destroy(memory->peer_key);
        INFO_REQUIRE(ucp_mem_unmap, info_ucp.context, memory->memh);
    }
}

/* UCP chooses protocols apart for a send that blocks, so one send is made as
 * Open MPI makes MPI_Send, and several as it makes MPI_Isend. */
void info_ucp_move(info_op_t op, int is_source, void *address,
                   const info_memory_t *peer, size_t peer_offset, size_t length,
                   unsigned count)
{
    const uint64_t remote           = peer->peer_address + peer_offset;
    const ucp_request_param_t plain = {0};
    const ucp_request_param_t send  = {
             .op_attr_mask = (count == 1) ? UCP_OP_ATTR_FLAG_FAST_CMPL : 0};
    ucs_status_ptr_t requests[INFO_BATCH_MAX];
    unsigned i;

    for (i = 0; i < count; ++i) {
        if ((op == INFO_OP_SEND) && is_source) {
            requests[i] = ucp_tag_send_nbx(info_ucp.ep, address, length,
                                           INFO_TAG_DATA, &send);
        } else if (op == INFO_OP_SEND) {
            requests[i] = ucp_tag_recv_nbx(info_ucp.worker, address, length,
                                           INFO_TAG_DATA, UINT64_MAX, &plain);
        } else if ((op == INFO_OP_PUT) && is_source) {
            requests[i] = ucp_put_nbx(info_ucp.ep, address, length, remote,
                                      peer->peer_key, &plain);
        } else if ((op == INFO_OP_GET) && !is_source) {
            requests[i] = ucp_get_nbx(info_ucp.ep, address, length, remote,
                                      peer->peer_key, &plain);
        } else {
            return;
        }
    }

    for (i = 0; i < count; ++i) {
        info_ucp_wait(requests[i], "the request");
    }

    if (op == INFO_OP_PUT) {
        info_ucp_flush();
    }
}
