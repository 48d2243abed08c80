/*
 * Windows, and their atomic calls. Open MPI gives MPI_Fetch_and_op and
 * MPI_Compare_and_swap to UCX's atomics, which touch the target with the CPU.
 * So on a window that may hold GPU memory both become MPI_Get_accumulate, which
 * locks the target and uses get and put.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "window.h"

#include "access.h"
#include "job.h"
#include "workaround.h"

#include <ompi/op/op.h>
#include <ucs/datastruct/khash.h>

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* With this info key or parameter, Open MPI uses atomics without the lock. */
#define VKRDMA_MPI_INTRINSIC "acc_single_intrinsic"

#define VKRDMA_MPI_OPERAND(_call, _base, _type, _role) \
    vkrdma_mpi_examine(_call, _base, &(vkrdma_mpi_layout_t){1, 1, _type}, \
                       VKRDMA_MPI_##_role, VKRDMA_MPI_ALWAYS, NULL)

/* What a window holds. In this order, the largest of any rank decides. */
typedef enum {
    VKRDMA_MPI_WINDOW_HOST,      /* Host memory, so it is left to Open MPI */
    VKRDMA_MPI_WINDOW_INTRINSIC, /* Likewise, as GPU memory may not attach */
    VKRDMA_MPI_WINDOW_FOREIGN,   /* Likewise, as it is not of osc/ucx */
    VKRDMA_MPI_WINDOW_GPU,       /* GPU memory, now or after MPI_Win_attach */
    VKRDMA_MPI_WINDOW_REFUSED
} vkrdma_mpi_window_kind_t;

/* It holds only the windows of another kind than HOST. */
KHASH_MAP_INIT_INT64(vkrdma_mpi_windows, vkrdma_mpi_window_kind_t)

static vkrdma_lock_t vkrdma_mpi_window_lock = VKRDMA_LOCK(LEAF);
static khash_t(vkrdma_mpi_windows) vkrdma_mpi_windows;
static atomic_uint vkrdma_mpi_window_count;

static int vkrdma_mpi_wants_intrinsic(MPI_Info info)
{
    char text[16];
    int length = sizeof(text), found = 0;

    if ((info != NULL) && (info != MPI_INFO_NULL)) {
        PMPI_Info_get_string(info, VKRDMA_MPI_INTRINSIC, &length, text, &found);
    }
    if (found) {
        return !strcasecmp(text, "true") || !strcasecmp(text, "yes") ||
               (strtol(text, NULL, 10) != 0);
    }

    return vkrdma_mpi_job_osc_has(VKRDMA_MPI_INTRINSIC);
}

/* Each component names its windows, until the program renames them. */
static int vkrdma_mpi_new_window_is_ucx(MPI_Win win)
{
    static const char prefix[]     = "ucx window";
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length;

    PMPI_Win_get_name(win, name, &length);
    return strncmp(name, prefix, sizeof(prefix) - 1) == 0;
}

/* With several threads, osc/ucx closes endpoints in MPI_Win_free, after its
 * barrier. Over TCP that needs an answer from the peer, which gives none once
 * it has freed its own last window. So each rank keeps one to the end. */
static int vkrdma_mpi_needs_lasting_window(void)
{
    int level = MPI_THREAD_SINGLE;

    PMPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
}

/* On a communicator of our own, so that a failure is not the program's. */
static int vkrdma_mpi_trial_window_is_ucx(void)
{
    int is_ucx = 0;
    MPI_Comm comm;
    MPI_Win win;

    if (PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &comm) != MPI_SUCCESS) {
        return 0;
    }

    PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (vkrdma_mpi_real.Win_create(NULL, 0, 1, MPI_INFO_NULL, comm, &win) ==
        MPI_SUCCESS) {
        is_ucx = vkrdma_mpi_new_window_is_ucx(win);
        if (!is_ucx || !vkrdma_mpi_needs_lasting_window()) {
            vkrdma_mpi_real.Win_free(&win);
        }
    }
    PMPI_Comm_free(&comm);
    return is_ucx;
}

/* Whether MPI_Win_create selects osc/ucx. It would be too late to ask the real
 * window: another component withdraws on the ranks that give GPU memory, and
 * the others then wait for them. */
static int vkrdma_mpi_creates_with_ucx(void)
{
    static vkrdma_lock_t lock = VKRDMA_LOCK(MPI_TRIAL_WINDOW);
    static int with_ucx;
    int result;

    vkrdma_lock(&lock);
    result = with_ucx = with_ucx || vkrdma_mpi_trial_window_is_ucx();
    vkrdma_unlock(&lock);
    return result;
}

static vkrdma_mpi_window_kind_t vkrdma_mpi_window_kind(MPI_Win win, int forget)
{
    vkrdma_mpi_window_kind_t kind = VKRDMA_MPI_WINDOW_HOST;
    khiter_t iter;

    if (vkrdma_mpi_window_count == 0) {
        return kind;
    }

    vkrdma_lock(&vkrdma_mpi_window_lock);
    iter = kh_get(vkrdma_mpi_windows, &vkrdma_mpi_windows, (uintptr_t)win);
    if (iter != kh_end(&vkrdma_mpi_windows)) {
        kind = kh_value(&vkrdma_mpi_windows, iter);
        if (forget) {
            kh_del(vkrdma_mpi_windows, &vkrdma_mpi_windows, iter);
            vkrdma_mpi_window_count--;
        }
    }
    vkrdma_unlock(&vkrdma_mpi_window_lock);
    return kind;
}

int vkrdma_mpi_window_is_foreign(MPI_Win win)
{
    return vkrdma_mpi_window_kind(win, 0) == VKRDMA_MPI_WINDOW_FOREIGN;
}

int vkrdma_mpi_window_accumulates_at_once(MPI_Win win)
{
    return !vkrdma_mpi_window_is_foreign(win) &&
           !vkrdma_mpi_job_osc_has("enable_nonblocking_accumulate");
}

/* Note a window for whose creation MPI has returned "result". */
static int vkrdma_mpi_created(const vkrdma_mpi_site_t *site, int result,
                              vkrdma_mpi_window_kind_t kind,
                              const MPI_Win *win_p)
{
    khiter_t iter;
    int put;

    if (result != MPI_SUCCESS) {
        return result;
    } else if (!vkrdma_mpi_new_window_is_ucx(*win_p)) {
        kind = VKRDMA_MPI_WINDOW_FOREIGN;
    } else if (vkrdma_mpi_needs_lasting_window()) {
        (void)vkrdma_mpi_creates_with_ucx(); /* Its trial makes that one */
    }

    if (kind == VKRDMA_MPI_WINDOW_HOST) {
        return MPI_SUCCESS;
    }

    vkrdma_lock(&vkrdma_mpi_window_lock);
    iter = kh_put(vkrdma_mpi_windows, &vkrdma_mpi_windows, (uintptr_t)*win_p,
                  &put);
    if (put != UCS_KH_PUT_FAILED) {
        kh_value(&vkrdma_mpi_windows, iter) = kind;
        vkrdma_mpi_window_count             = kh_size(&vkrdma_mpi_windows);
    }
    vkrdma_unlock(&vkrdma_mpi_window_lock);
    return (put == UCS_KH_PUT_FAILED) ?
                   vkrdma_mpi_raise(site, MPI_ERR_NO_MEM, "out of memory") :
                   MPI_SUCCESS;
}

/* Check GPU memory that is about to be exposed in a window of some kind. */
static int vkrdma_mpi_expose(vkrdma_mpi_call_t *call, void *base, MPI_Aint size,
                             vkrdma_mpi_window_kind_t kind)
{
    if (kind == VKRDMA_MPI_WINDOW_FOREIGN) {
        return vkrdma_mpi_raise(&call->site, MPI_ERR_BUFFER,
                                "GPU memory in a window needs UCX, and this "
                                "job uses another osc: set OMPI_MCA_osc=ucx");
    } else if (kind == VKRDMA_MPI_WINDOW_INTRINSIC) {
        return vkrdma_mpi_raise(&call->site, MPI_ERR_BUFFER,
                                "GPU memory cannot be in a window with "
                                "acc_single_intrinsic: set that to false");
    }

    vkrdma_mpi_examine(call, base, &(vkrdma_mpi_layout_t){1, size, MPI_BYTE},
                       VKRDMA_MPI_UPDATE, VKRDMA_MPI_CHECK, NULL);
    return vkrdma_mpi_call_begin(call, 0);
}

/* The kind of a window of osc/ucx that any rank may put GPU memory in. */
static vkrdma_mpi_window_kind_t vkrdma_mpi_open_kind(MPI_Info info)
{
    return vkrdma_mpi_wants_intrinsic(info) ? VKRDMA_MPI_WINDOW_INTRINSIC :
                                              VKRDMA_MPI_WINDOW_GPU;
}

/* Turn this rank's kind into the window's. A rank without the wrappers would
 * not take part, so beside one each rank assumes GPU memory. A communicator
 * that can have no window is left for MPI_Win_create to report. */
static int vkrdma_mpi_agree(MPI_Comm comm, MPI_Info info, int *kind)
{
    int is_inter = 1;

    if ((comm != NULL) && (comm != MPI_COMM_NULL)) {
        PMPI_Comm_test_inter(comm, &is_inter);
    }

    if (is_inter) {
        return MPI_SUCCESS;
    } else if (!vkrdma_mpi_job_all_have(comm, VKRDMA_MPI_PART_WRAPPERS)) {
        *kind = vkrdma_mpi_open_kind(info);
        return MPI_SUCCESS;
    }
    return PMPI_Allreduce(MPI_IN_PLACE, kind, 1, MPI_INT, MPI_MAX, comm);
}

int vkrdma_mpi_Win_create(void *base, MPI_Aint size, int unit, MPI_Info info,
                          MPI_Comm comm, MPI_Win *win_p)
{
    vkrdma_mpi_call_t call = {VKRDMA_MPI_SITE(Win_create, comm)};
    int kind               = VKRDMA_MPI_WINDOW_HOST;
    int refusal            = MPI_SUCCESS;
    int result;

    if ((size > 0) && vkrdma_mpi_is_device(base)) {
        refusal = vkrdma_mpi_expose(&call, base, size,
                                    vkrdma_mpi_creates_with_ucx() ?
                                            vkrdma_mpi_open_kind(info) :
                                            VKRDMA_MPI_WINDOW_FOREIGN);
        kind    = (refusal == MPI_SUCCESS) ? VKRDMA_MPI_WINDOW_GPU :
                                             VKRDMA_MPI_WINDOW_REFUSED;
    }

    result = vkrdma_mpi_agree(comm, info, &kind);
    if (refusal != MPI_SUCCESS) {
        return refusal;
    } else if (result != MPI_SUCCESS) {
        return result;
    } else if (kind == VKRDMA_MPI_WINDOW_REFUSED) {
        return vkrdma_mpi_raise(&call.site, MPI_ERR_BUFFER,
                                "the GPU memory of another rank was refused: "
                                "see that rank's error");
    }

    result = vkrdma_mpi_real.Win_create(base, size, unit, info, comm, win_p);
    result = vkrdma_mpi_created(&call.site, result, kind, win_p);
    return ((result == MPI_SUCCESS) && (kind == VKRDMA_MPI_WINDOW_GPU) &&
            vkrdma_mpi_job_all_have(comm, VKRDMA_MPI_PART_WRAPPERS)) ?
                   vkrdma_mpi_access_expose(*win_p, comm, base, size, unit) :
                   result;
}

/* MPI_Win_attach is local, so an origin never learns what a target holds. */
int vkrdma_mpi_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win_p)
{
    vkrdma_mpi_site_t site = VKRDMA_MPI_SITE(Win_create_dynamic, comm);
    int result = vkrdma_mpi_real.Win_create_dynamic(info, comm, win_p);

    return (result == MPI_SUCCESS) ?
                   vkrdma_mpi_created(&site, result, vkrdma_mpi_open_kind(info),
                                      win_p) :
                   result;
}

/* These give host memory, and are wrapped to learn the window's component. */
#define VKRDMA_MPI_WIN_ALLOCATE(_name) \
    int vkrdma_mpi_##_name(MPI_Aint size, int unit, MPI_Info info, \
                           MPI_Comm comm, void *base_p, MPI_Win *win_p) \
    { \
        vkrdma_mpi_site_t site = VKRDMA_MPI_SITE(_name, comm); \
\
        return vkrdma_mpi_created(&site, \
                                  vkrdma_mpi_real._name(size, unit, info, \
                                                        comm, base_p, win_p), \
                                  VKRDMA_MPI_WINDOW_HOST, win_p); \
    }

VKRDMA_MPI_WIN_ALLOCATE(Win_allocate)
VKRDMA_MPI_WIN_ALLOCATE(Win_allocate_shared)

int vkrdma_mpi_Win_attach(MPI_Win win, void *base, MPI_Aint size)
{
    vkrdma_mpi_call_t call = {VKRDMA_MPI_SITE(Win_attach, win)};
    int result             = MPI_SUCCESS;

    if ((size > 0) && vkrdma_mpi_is_device(base)) {
        result = vkrdma_mpi_expose(&call, base, size,
                                   vkrdma_mpi_window_kind(win, 0));
    }
    return (result == MPI_SUCCESS) ?
                   vkrdma_mpi_real.Win_attach(win, base, size) :
                   result;
}

int vkrdma_mpi_Win_free(MPI_Win *win_p)
{
    MPI_Win win     = (win_p != NULL) ? *win_p : NULL;
    uint64_t serial = vkrdma_mpi_close_begin();

    vkrdma_mpi_window_kind(win, 1);
    return vkrdma_mpi_close_end(win, MPI_ANY_SOURCE, serial,
                                vkrdma_mpi_real.Win_free(win_p));
}

/* A bad type counts as "no", so that MPI reports it under the right name. */
static int vkrdma_mpi_may_hold_gpu_memory(MPI_Win win, MPI_Datatype type)
{
    return (vkrdma_mpi_window_kind(win, 0) == VKRDMA_MPI_WINDOW_GPU) &&
           vkrdma_mpi_type_is_usable(type);
}

int vkrdma_mpi_Fetch_and_op(const void *buf, void *rbuf, MPI_Datatype type,
                            int rank, MPI_Aint displ, MPI_Op op, MPI_Win win)
{
    vkrdma_mpi_call_t call = {VKRDMA_MPI_SITE(Fetch_and_op, win)};
    int result;

    if (rank != MPI_PROC_NULL) {
        /* Open MPI reads the operand even of MPI_NO_OP, unless it is NULL */
        buf  = (op == MPI_NO_OP) ? NULL :
                                   VKRDMA_MPI_OPERAND(&call, buf, type, READ);
        rbuf = VKRDMA_MPI_OPERAND(&call, rbuf, type, WRITE);
    }

    result = vkrdma_mpi_call_begin(&call, 1);
    if (result != MPI_SUCCESS) {
        return result;
    }

    result = (vkrdma_mpi_may_hold_gpu_memory(win, type) ||
              vkrdma_mpi_atomic_sum_is_wrong(type, op)) ?
                     vkrdma_mpi_real.Get_accumulate(buf, 1, type, rbuf, 1, type,
                                                    rank, displ, 1, type, op,
                                                    win) :
                     vkrdma_mpi_real.Fetch_and_op(buf, rbuf, type, rank, displ,
                                                  op, win);
    return vkrdma_mpi_call_hold(&call, result, rank);
}

/* "in" is a work's operands: the new value, and the one to compare with. */
static void vkrdma_mpi_swap_if_equal(const void *in, void *inout, int *count,
                                     MPI_Datatype *type,
                                     ompi_op_base_module_t *module)
{
    const uint64_t *operands = in;

    if (memcmp(inout, &operands[1], (*type)->super.size) == 0) {
        memcpy(inout, &operands[0], (*type)->super.size);
    }
}

/* MPI_Get_accumulate takes only operations that are marked as built in. */
static ompi_op_t vkrdma_mpi_swap_op = {.super = OPAL_OBJ_STATIC_INIT(ompi_op_t),
                                       .op_type = OMPI_OP_NUM_OF_TYPES,
                                       .o_flags = OMPI_OP_FLAGS_INTRINSIC,
                                       .o_func.intrinsic.fns = {
                                               [0 ... OMPI_OP_BASE_TYPE_MAX -
                                                1] = vkrdma_mpi_swap_if_equal}};

/* The unsigned type of a size, for which every operation is defined. */
static MPI_Datatype vkrdma_mpi_word(size_t size)
{
    return (size == 1) ? MPI_UINT8_T :
           (size == 2) ? MPI_UINT16_T :
           (size == 4) ? MPI_UINT32_T :
           (size == 8) ? MPI_UINT64_T :
                         NULL;
}

int vkrdma_mpi_Compare_and_swap(const void *buf, const void *compare,
                                void *rbuf, MPI_Datatype type, int rank,
                                MPI_Aint displ, MPI_Win win)
{
    vkrdma_mpi_call_t call = {VKRDMA_MPI_SITE(Compare_and_swap, win)};
    MPI_Datatype word      = NULL;
    int result;

    if (rank != MPI_PROC_NULL) {
        buf     = VKRDMA_MPI_OPERAND(&call, buf, type, READ);
        compare = VKRDMA_MPI_OPERAND(&call, compare, type, READ);
        rbuf    = VKRDMA_MPI_OPERAND(&call, rbuf, type, WRITE);
        if (vkrdma_mpi_may_hold_gpu_memory(win, type) &&
            (vkrdma_mpi_call_work(&call) != NULL)) {
            word = vkrdma_mpi_word(type->super.size);
        }
    }

    result = vkrdma_mpi_call_begin(&call, 1);
    if (result != MPI_SUCCESS) {
        return result;
    }

    if (word == NULL) {
        result = vkrdma_mpi_real.Compare_and_swap(buf, compare, rbuf, type,
                                                  rank, displ, win);
    } else {
        memcpy(&call.work->operands[0], buf, type->super.size);
        memcpy(&call.work->operands[1], compare, type->super.size);
        result = vkrdma_mpi_real.Get_accumulate(call.work->operands, 1, word,
                                                rbuf, 1, word, rank, displ, 1,
                                                word, &vkrdma_mpi_swap_op, win);
    }
    return vkrdma_mpi_call_hold(&call, result, rank);
}

void vkrdma_mpi_window_cleanup(void)
{
    kh_clear(vkrdma_mpi_windows, &vkrdma_mpi_windows);
    vkrdma_mpi_window_count = 0;
}
