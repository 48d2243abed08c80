/*
 * A UCP program that is linked with libvkrdma and makes a newcomer's mistake,
 * or none. Usage: mistakes send|put|touch|atomic|handler-before|handler-after
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <ucp/api/ucp.h>
#include <vkrdma.h>

#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LENGTH 4096

#define MUST(_condition) \
    ((_condition) ? (void)0 : errx(EXIT_FAILURE, "false: %s", #_condition))

static const ucp_request_param_t plain;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h ep;
static sigjmp_buf resume;
static void *volatile caught;

static void connect_to_self(void)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features   = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                                       UCP_FEATURE_AMO64};
    ucp_ep_params_t to  = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *address;
    size_t size;

    MUST(ucp_init(&params, NULL, &context) == UCS_OK);
    MUST(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) ==
         UCS_OK);
    MUST(ucp_worker_get_address(worker, &address, &size) == UCS_OK);
    to.address = address;
    MUST(ucp_ep_create(worker, &to, &ep) == UCS_OK);
}

static void wait_for(ucs_status_ptr_t request)
{
    MUST(!UCS_PTR_IS_ERR(request));
    while ((request != NULL) &&
           (ucp_request_check_status(request) == UCS_INPROGRESS)) {
        ucp_worker_progress(worker);
    }
}

static void send_to_host(void *gpu)
{
    static char sent[LENGTH] = "exact", received[LENGTH];
    ucs_status_ptr_t receive;

    MUST(vkrdma_memcpy(gpu, sent, LENGTH) == UCS_OK);
    receive = ucp_tag_recv_nbx(worker, received, LENGTH, 0, 0, &plain);
    wait_for(ucp_tag_send_nbx(ep, gpu, LENGTH, 0, &plain));
    wait_for(receive);
    MUST(memcmp(sent, received, LENGTH) == 0);
}

static void write_remotely(void *gpu, int atomic)
{
    ucp_mem_map_params_t map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                              UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                .address = gpu,
                                .length  = LENGTH};
    ucp_request_param_t word = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                .datatype     = ucp_dt_make_contig(8)};
    const uint64_t one       = 1;
    ucp_rkey_h rkey;
    ucp_mem_h memh;
    void *packed;
    size_t size;

    MUST(ucp_mem_map(context, &map, &memh) == UCS_OK);
    MUST(ucp_rkey_pack(context, memh, &packed, &size) == UCS_OK);
    MUST(ucp_ep_rkey_unpack(ep, packed, &rkey) == UCS_OK);
    wait_for(atomic ? ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one, 1,
                                        (uintptr_t)gpu, rkey, &word) :
                      ucp_put_nbx(ep, &one, sizeof(one), (uintptr_t)gpu, rkey,
                                  &plain));
    wait_for(ucp_ep_flush_nbx(ep, &plain));
}

static void on_fault(int number, siginfo_t *info, void *unused)
{
    caught = info->si_addr;
    siglongjmp(resume, 1);
}

static void install_handler(void)
{
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags     = SA_SIGINFO};

    MUST(sigaction(SIGSEGV, &action, NULL) == 0);
}

static void survive_touching(void *address)
{
    if (sigsetjmp(resume, 1) == 0) {
        *(volatile char *)address = 1;
    }
    MUST(caught == address);
}

int main(int argc, char **argv)
{
    const char *what = (argc == 2) ? argv[1] : "";
    void *gpu;

    connect_to_self();
    if (strcmp(what, "handler-before") == 0) {
        install_handler();
    }

    MUST(vkrdma_alloc(LENGTH, &gpu) == UCS_OK);
    if (strcmp(what, "handler-after") == 0) {
        install_handler();
    }

    if (strcmp(what, "send") == 0) {
        send_to_host(gpu);
    } else if (strcmp(what, "touch") == 0) {
        *(volatile char *)gpu = 1;
    } else if (!strcmp(what, "put") || !strcmp(what, "atomic")) {
        write_remotely(gpu, strcmp(what, "atomic") == 0);
    } else {
        survive_touching(mmap(NULL, LENGTH, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        survive_touching(gpu);
    }

    puts("done");
    return EXIT_SUCCESS;
}
