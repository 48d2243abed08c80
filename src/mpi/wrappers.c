/*
 * The wrappers that calls.def describes, and the vocabulary that it uses.
 * Each MPI's "words.h" has the words whose meaning depends on it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "call.h"
#include "words.h"

#define BLOCKS(_n, _count, _type) vkrdma_mpi_blocks(_n, _count, _type)
#define PACKABLE(_n, _count, _type) \
    vkrdma_mpi_packable(BLOCKS(_n, _count, _type), &(_type))
#define FETCHED(_layout) vkrdma_mpi_fetched(_layout, tcount, ttype)
#define PARTITIONED      vkrdma_mpi_partitions(parts, count, &type)
#define PACKED(_datarep) \
    vkrdma_mpi_packed(_datarep, count, type, position ? *position : -1, size)

#define USES_ORIGIN ((rank != MPI_PROC_NULL) && (op != MPI_NO_OP))

#define BUFFER(_base, _role, _policy, _layout) \
    do { \
        vkrdma_mpi_layout_t layout = _layout; \
        (_base)                    = vkrdma_mpi_examine(&call, _base, &layout, \
                                                        VKRDMA_MPI_##_role, VKRDMA_MPI_##_policy, \
                                                        NULL); \
    } while (0)

#define MESSAGE(_base, _role, _policy, _count, _type, _if) \
    do { \
        int bytes = -1; \
        if (!vkrdma_mpi_is_plain_host(_base, _type) && (_if)) { \
            vkrdma_mpi_layout_t layout = PACKABLE(1, _count, _type); \
            vkrdma_mpi_policy_t policy = VKRDMA_MPI_##_policy; \
            (_base) = vkrdma_mpi_examine(&call, _base, &layout, \
                                         VKRDMA_MPI_##_role, policy, \
                                         (policy == VKRDMA_MPI_MESSAGE) ? \
                                                 &bytes : \
                                                 NULL); \
        } \
        if (bytes >= 0) { \
            (_count) = bytes; \
            (_type)  = MPI_BYTE; \
        } \
    } while (0)

static vkrdma_mpi_layout_t
vkrdma_mpi_partitions(int parts, MPI_Count count, MPI_Datatype *type_p)
{
    vkrdma_mpi_layout_t layout = PACKABLE(parts, count, *type_p);

    layout.partitions = parts;
    return layout;
}

static vkrdma_mpi_layout_t vkrdma_mpi_fetched(vkrdma_mpi_layout_t layout,
                                              MPI_Count count,
                                              MPI_Datatype type)
{
    layout.source_count = count;
    layout.source_type  = type;
    return layout;
}

/* The part of a packed buffer that a call uses; none if it would not fit. */
static vkrdma_mpi_layout_t vkrdma_mpi_packed(const char *datarep,
                                             MPI_Count count, MPI_Datatype type,
                                             MPI_Aint position, MPI_Aint size)
{
    vkrdma_mpi_layout_t layout = {.type = MPI_BYTE, .offset = position};
    MPI_Aint bytes;

    if ((count <= 0) || (position < 0) || (position > size) ||
        !vkrdma_mpi_type_is_usable(type) ||
        __builtin_mul_overflow(count, vkrdma_mpi_type_size(type), &bytes)) {
        return layout;
    }

    if (datarep != NULL) {
        PACK_EXTERNAL_SIZE(datarep, count, type, &bytes);
    }
    layout.pieces = (bytes <= size - position);
    layout.count  = bytes;
    return layout;
}

/* A wrapper that examines buffers. _end is evaluated once it has begun. */
#define WRAP(_name, _object, _params, _args, _buffers, _load, _end) \
    static UCS_F_NOINLINE int vkrdma_mpi_examined_##_name _params \
    { \
        vkrdma_mpi_call_t call = {VKRDMA_MPI_SITE(_name, _object)}; \
        int result; \
\
        _buffers; \
        if (ucs_likely((call.work == NULL) && (call.status == UCS_OK))) { \
            return vkrdma_mpi_real._name _args; \
        } \
\
        result = vkrdma_mpi_call_begin(&call, _load); \
        return (result == MPI_SUCCESS) ? (_end) : result; \
    } \
\
    int vkrdma_mpi_##_name _params \
    { \
        return vkrdma_mpi_is_host_only() ? vkrdma_mpi_real._name _args : \
                                           vkrdma_mpi_examined_##_name _args; \
    }

#define FORM_blocking(_name, _object, _target, _params, _args, _buffers) \
    WRAP(_name, _object, _params, _args, _buffers, 1, \
         vkrdma_mpi_call_end(&call, vkrdma_mpi_real._name _args, NULL))

#define FORM_status(_name, _object, _target, _params, _args, _buffers) \
    WRAP(_name, _object, _params, _args, _buffers, 1, ({ \
             MPI_Status own; \
             status = (status == MPI_STATUS_IGNORE) ? &own : status; \
             vkrdma_mpi_call_end(&call, vkrdma_mpi_real._name _args, status); \
         }))

#define FORM_request(_name, _object, _target, _params, _args, _buffers) \
    WRAP(_name, _object, _params, _args, _buffers, 1, \
         vkrdma_mpi_call_track(&call, vkrdma_mpi_real._name _args, request, \
                               0))

#define FORM_persistent(_name, _object, _target, _params, _args, _buffers) \
    WRAP(_name, _object, _params, _args, _buffers, 0, \
         vkrdma_mpi_call_track(&call, vkrdma_mpi_real._name _args, request, \
                               1))

#define FORM_with_info FORM_persistent

#define FORM_open(_name, _object, _target, _params, _args, _buffers) \
    WRAP(_name, _object, _params, _args, _buffers, 1, \
         vkrdma_mpi_call_hold(&call, vkrdma_mpi_real._name _args, _target))

/* An epoch may have any number of these, so their stand-ins must not add up. */
#define FORM_accumulate(_name, _object, _target, _params, _args, _buffers) \
    WRAP(_name, _object, _params, _args, _buffers, 1, ({ \
             result = vkrdma_mpi_real._name _args; \
             ACCUMULATES_AT_ONCE(_object) ? \
                     vkrdma_mpi_call_end(&call, result, NULL) : \
                     vkrdma_mpi_call_hold(&call, result, _target); \
         }))

#define FORM_close(_name, _object, _target, _params, _args, _buffers) \
    int vkrdma_mpi_##_name _params \
    { \
        vkrdma_mpi_site_t site = VKRDMA_MPI_SITE(_name, _object); \
        uint64_t serial        = vkrdma_mpi_close_begin(); \
        int result = vkrdma_mpi_close_end(site.object, _target, serial, \
                                          vkrdma_mpi_real._name _args); \
\
        return vkrdma_mpi_close_check(&site, result); \
    }

#define FORM_custom(...)
#define FORM_collective(...)

#define VKRDMA_MPI_CALL(_name, _form, _object, _target, _params, _args, \
                        _buffers) \
    FORM_##_form(_name, _object, _target, _params, _args, _buffers)
#include "calls.inc"
#undef VKRDMA_MPI_CALL

const vkrdma_mpi_table_t vkrdma_mpi_wrappers = {
#define VKRDMA_MPI_CALL(_name, ...) ._name = vkrdma_mpi_##_name,
#include "calls.inc"
#undef VKRDMA_MPI_CALL
        .takes_cuda = vkrdma_mpi_takes_cuda};
