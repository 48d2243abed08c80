/*
 * The datatypes and communicators that the table of calls uses.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "objects.h"

static MPI_Comm comms[8];

MPI_Datatype objects_type(type_t which)
{
    MPI_Datatype type, members[] = {MPI_INT, MPI_CHAR, MPI_INT64_T};

    switch (which) {
    case TYPE_INT:
        return MPI_INT;
    case TYPE_INDEXED: /* Out of order, and not from the start */
        MPI_Type_indexed(3, (int[]){5, 1, 90}, (int[]){110, 2, 9}, MPI_INT,
                         &type);
        break;
    case TYPE_SUBARRAY: /* Blocks that are worth packing on the device */
        MPI_Type_create_subarray(2, (int[]){8, 300}, (int[]){6, 256},
                                 (int[]){1, 7}, MPI_ORDER_C, MPI_INT, &type);
        break;
    case TYPE_STRUCT:
        MPI_Type_create_struct(3, (int[]){3, 5, 4}, (MPI_Aint[]){0, 13, 24},
                               members, &type);
        break;
    default:
        MPI_Type_vector(4, 11, 14, MPI_INT, &type);
        break;
    }
    MPI_Type_commit(&type);
    return type;
}

MPI_Datatype objects_type_at(MPI_Datatype type, const void *address)
{
    MPI_Datatype absolute;
    MPI_Aint offset;

    MPI_Get_address(address, &offset);
    MPI_Type_create_hindexed_block(1, 1, &offset, type, &absolute);
    MPI_Type_commit(&absolute);
    return absolute;
}

void objects_free_type(MPI_Datatype *type)
{
    if (*type != MPI_INT) {
        MPI_Type_free(type);
    }
}

/* The even ranks and the odd ranks. */
static void make_intercomm(MPI_Comm *comm)
{
    MPI_Comm half;

    MPI_Comm_split(MPI_COMM_WORLD, job_rank % 2, job_rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !(job_rank % 2), 0, comm);
    MPI_Comm_free(&half);
}

/* Pairs; an odd rank out is its own neighbour. */
static void make_graph(MPI_Comm *comm)
{
    int ends[TRIAL_RANKS_MAX], edges[TRIAL_RANKS_MAX];

    for (int i = 0; i < job_size; i++) {
        ends[i]  = i + 1;
        edges[i] = ((i ^ 1) < job_size) ? (i ^ 1) : i;
    }
    MPI_Graph_create(MPI_COMM_WORLD, job_size, ends, edges, 0, comm);
}

/* Each rank sends to the next, and the last to itself: 0, 1 or 2 come in. */
static void make_dist_graph(MPI_Comm *comm)
{
    int to = job_rank + (job_rank + 1 < job_size), one = 1;

    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &job_rank, &one, &to, &one,
                          MPI_INFO_NULL, 0, comm);
}

MPI_Comm objects_comm(variant_t variant)
{
    MPI_Comm *comm = &comms[__builtin_ctz(variant)];

    if (*comm) {
        return *comm;
    } else if ((variant & (ON_INTERCOMM | ON_CART)) && (job_size == 1)) {
        return MPI_COMM_NULL;
    }

    if (variant == ON_INTERCOMM) {
        make_intercomm(comm);
    } else if (variant == ON_CART) { /* A line, whose ends lack a neighbour */
        MPI_Cart_create(MPI_COMM_WORLD, 1, &job_size, (int[]){0}, 0, comm);
    } else if (variant == ON_GRAPH) {
        make_graph(comm);
    } else if (variant == ON_DIST_GRAPH) {
        make_dist_graph(comm);
    } else {
        MPI_Comm_dup(MPI_COMM_WORLD, comm);
    }
    return *comm;
}

void objects_free_comms(void)
{
    for (size_t i = 0; i < TEST_COUNT(comms); i++) {
        if (comms[i]) {
            MPI_Comm_free(&comms[i]);
            comms[i] = (MPI_Comm)0;
        }
    }
}
