/*
 * A type is found by its family and its size, since the sizes of Fortran's
 * types are settled when MPI is built.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "arith.h"

/* The library's types that a datatype may be, each VKRDMA_BIT(type) */
#define OF(_type) VKRDMA_BIT(VKRDMA_TYPE_##_type)
#define SIGNED    (OF(INT8) | OF(INT16) | OF(INT32) | OF(INT64))
#define UNSIGNED  (OF(UINT8) | OF(UINT16) | OF(UINT32) | OF(UINT64))
#define REAL      (OF(FLOAT) | OF(DOUBLE))
#define COMPLEX   (OF(FLOAT_COMPLEX) | OF(DOUBLE_COMPLEX))
#define REAL_PAIR (OF(FLOAT_FLOAT) | OF(DOUBLE_DOUBLE))

static const struct {
    MPI_Datatype type;
    uint64_t family;
} vkrdma_coll_types[] = {
        {MPI_FLOAT, REAL},
        {MPI_DOUBLE, REAL},
        {MPI_REAL, REAL},
        {MPI_DOUBLE_PRECISION, REAL},
        {MPI_INT, SIGNED},
        {MPI_LONG, SIGNED},
        {MPI_LONG_LONG, SIGNED},
        {MPI_SHORT, SIGNED},
        {MPI_SIGNED_CHAR, SIGNED},
        {MPI_CHAR, SIGNED},
        {MPI_INT8_T, SIGNED},
        {MPI_INT16_T, SIGNED},
        {MPI_INT32_T, SIGNED},
        {MPI_INT64_T, SIGNED},
        {MPI_AINT, SIGNED},
        {MPI_OFFSET, SIGNED},
        {MPI_COUNT, SIGNED},
        {MPI_INTEGER, SIGNED},
        {MPI_UNSIGNED, UNSIGNED},
        {MPI_UNSIGNED_LONG, UNSIGNED},
        {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
        {MPI_UNSIGNED_SHORT, UNSIGNED},
        {MPI_UNSIGNED_CHAR, UNSIGNED},
        {MPI_BYTE, UNSIGNED},
        {MPI_UINT8_T, UNSIGNED},
        {MPI_UINT16_T, UNSIGNED},
        {MPI_UINT32_T, UNSIGNED},
        {MPI_UINT64_T, UNSIGNED},
        {MPI_C_BOOL, UNSIGNED},
        {MPI_CXX_BOOL, UNSIGNED},
        {MPI_LOGICAL, UNSIGNED},
        {MPI_C_COMPLEX, COMPLEX},
        {MPI_C_FLOAT_COMPLEX, COMPLEX},
        {MPI_C_DOUBLE_COMPLEX, COMPLEX},
        {MPI_CXX_FLOAT_COMPLEX, COMPLEX},
        {MPI_CXX_DOUBLE_COMPLEX, COMPLEX},
        {MPI_COMPLEX, COMPLEX},
        {MPI_DOUBLE_COMPLEX, COMPLEX},
        {MPI_2INT, OF(INT32_INT32)},
        {MPI_2INTEGER, OF(INT32_INT32)},
        {MPI_FLOAT_INT, OF(FLOAT_INT32)},
        {MPI_2REAL, REAL_PAIR},
        {MPI_2DOUBLE_PRECISION, REAL_PAIR},
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER2) && defined(MPI_INTEGER4) && \
        defined(MPI_INTEGER8)
        {MPI_INTEGER1, SIGNED},
        {MPI_INTEGER2, SIGNED},
        {MPI_INTEGER4, SIGNED},
        {MPI_INTEGER8, SIGNED},
#endif
#if defined(MPI_LOGICAL1) && defined(MPI_LOGICAL2) && defined(MPI_LOGICAL4) && \
        defined(MPI_LOGICAL8)
        {MPI_LOGICAL1, UNSIGNED},
        {MPI_LOGICAL2, UNSIGNED},
        {MPI_LOGICAL4, UNSIGNED},
        {MPI_LOGICAL8, UNSIGNED},
#endif
#if defined(MPI_REAL4) && defined(MPI_REAL8)
        {MPI_REAL4, REAL},
        {MPI_REAL8, REAL},
#endif
#if defined(MPI_COMPLEX8) && defined(MPI_COMPLEX16)
        {MPI_COMPLEX8, COMPLEX},
        {MPI_COMPLEX16, COMPLEX},
#endif
};

static const MPI_Op vkrdma_coll_operators[VKRDMA_OPERATOR_LAST] = {
        [VKRDMA_OPERATOR_SUM]    = MPI_SUM,
        [VKRDMA_OPERATOR_PROD]   = MPI_PROD,
        [VKRDMA_OPERATOR_MIN]    = MPI_MIN,
        [VKRDMA_OPERATOR_MAX]    = MPI_MAX,
        [VKRDMA_OPERATOR_LAND]   = MPI_LAND,
        [VKRDMA_OPERATOR_LOR]    = MPI_LOR,
        [VKRDMA_OPERATOR_LXOR]   = MPI_LXOR,
        [VKRDMA_OPERATOR_BAND]   = MPI_BAND,
        [VKRDMA_OPERATOR_BOR]    = MPI_BOR,
        [VKRDMA_OPERATOR_BXOR]   = MPI_BXOR,
        [VKRDMA_OPERATOR_MINLOC] = MPI_MINLOC,
        [VKRDMA_OPERATOR_MAXLOC] = MPI_MAXLOC,
};

static uint64_t vkrdma_coll_family(MPI_Datatype type)
{
    for (size_t i = 0; i < ucs_static_array_size(vkrdma_coll_types); i++) {
        if (vkrdma_coll_types[i].type == type) {
            return vkrdma_coll_types[i].family;
        }
    }
    return 0;
}

int vkrdma_coll_arith(MPI_Datatype type, MPI_Op op, vkrdma_arith_t *arith_p)
{
    uint64_t family      = vkrdma_coll_family(type);
    vkrdma_arith_t arith = {0};

    while (vkrdma_coll_operators[arith.operation] != op) {
        if (++arith.operation == VKRDMA_OPERATOR_LAST) {
            return 0;
        }
    }

    for (; arith.type < VKRDMA_TYPE_LAST; arith.type++) {
        if ((family & VKRDMA_BIT(arith.type)) &&
            (vkrdma_mpi_type_size(type) != 0) &&
            (vkrdma_arith_size(arith) == vkrdma_mpi_type_size(type))) {
            *arith_p = arith;
            return 1;
        }
    }
    return 0;
}
