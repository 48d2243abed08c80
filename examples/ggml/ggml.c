/*
 * A transformer's feed-forward block on several ranks, in ggml's Vulkan back
 * end. Each rank multiplies by its share of the weights, and MPI_Allreduce sums
 * the results in the tensors that ggml has allocated. ggml is unmodified: only
 * allocate() has anything to do with vk_rdma.
 *
 *   mpicc -O2 ggml.c ../common/gpu.c ../common/output.c -o ggml \
 *       $(pkg-config --cflags --libs vkrdma vulkan) \
 *       -lggml-vulkan -lggml-cpu -lggml-base -lm
 *   mpirun -n 2 vkrdma-run --layer ./ggml [--staged | --no-exchange] \
 *       [--decode] [--steps=N] [--tokens=N]
 *
 * A token's result has 16 KiB. --staged sums the results in host memory,
 * between ggml_backend_tensor_get and _set, for comparison; that needs no
 * layer. With --no-exchange, each rank computes the whole block and sends
 * nothing, which shows what the layer itself costs.
 * --decode makes each token a sequence of its own, and not part of one prompt.
 * Lavapipe needs it: it takes minutes to compile ggml's shaders for a prompt.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../common/gpu.h"
#include "../common/output.h"

#include <err.h>
#include <ggml-alloc.h>
#include <ggml-cpu.h>
#include <ggml-vulkan.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WIDTH      4096 /* Of a token */
#define HIDDEN     512  /* Units, of which each rank has a share */
#define SHARE_UNIT 32   /* Aligned shares take ggml's fastest shaders */
#define RANKS_MAX  (HIDDEN / SHARE_UNIT)
#define STEPS_MAX  10000
#define TOKENS_MAX 8192
#define TOLERANCE  0.01 /* Of the largest value; a GPU may use halves */

typedef struct ggml_tensor tensor_t;

/* out = down (silu(gate in) * (up in)), for some of the hidden units */
typedef struct {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    ggml_backend_t backend;
    ggml_backend_buffer_t buffer;
    tensor_t *in, *gate, *up, *down, *out;
    long first; /* Of its hidden units */
} block_t;

static enum {
    IN_DEVICE,
    STAGED,
    NO_EXCHANGE
} mode;
static int rank, ranks, decode;
static long steps = 20, tokens = 1024;
static size_t count; /* Of the result's values */

static void *allocate_host(size_t size)
{
    void *data = calloc(1, size);

    if (data == NULL) {
        errx(EXIT_FAILURE, "no host memory for %zu bytes", size);
    }
    return data;
}

static tensor_t *multiply(block_t *block, tensor_t *weights, tensor_t *values)
{
    tensor_t *product = ggml_mul_mat(block->context, weights, values);

    ggml_mul_mat_set_prec(product, GGML_PREC_F32);
    return product;
}

static block_t block_define(ggml_backend_t backend, long first, long end)
{
    struct ggml_init_params params = {
            .mem_size = (16 * ggml_tensor_overhead()) + ggml_graph_overhead(),
            .no_alloc = true};
    struct ggml_context *context = ggml_init(params);
    block_t block = {context, ggml_new_graph(context), backend, .first = first};
    tensor_t *gate, *up;

    block.in   = ggml_new_tensor_3d(context, GGML_TYPE_F32, WIDTH,
                                  decode ? 1 : tokens, decode ? tokens : 1);
    block.gate = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, end - first);
    block.up   = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, end - first);
    block.down = ggml_new_tensor_2d(context, GGML_TYPE_F32, end - first, WIDTH);

    gate      = ggml_silu(context, multiply(&block, block.gate, block.in));
    up        = multiply(&block, block.up, block.in);
    block.out = multiply(&block, block.down, ggml_mul(context, gate, up));
    ggml_build_forward_expand(block.graph, block.out);
    return block;
}

/* Have ggml allocate the tensors, and return the address of the result. ggml
 * hides its VkBuffer, and its pointers are offsets from a false base. */
static void *allocate(block_t *block, int wants_address)
{
    vkrdma_vk_captured_t captured;
    size_t found;

    if (wants_address) {
        RDMA_CHECK(vkrdma_vk_capture_begin(VK_BUFFER_USAGE_STORAGE_BUFFER_BIT));
    }

    block->buffer = ggml_backend_alloc_ctx_tensors(block->context,
                                                   block->backend);
    if (block->buffer == NULL) {
        errx(EXIT_FAILURE, "ggml has no memory for the block: lower --tokens");
    } else if (!wants_address) {
        return NULL;
    }

    RDMA_CHECK(vkrdma_vk_capture_end(&captured, 1, &found));
    if (found != 1) {
        errx(EXIT_FAILURE, "ggml has made no VkBuffer under the layer");
    }

    return (char *)captured.address +
           ((char *)block->out->data -
            (char *)ggml_backend_buffer_get_base(block->buffer));
}

/* Fill a tensor with its part of a matrix that all ranks compute alike. */
static void
load(tensor_t *tensor, uint32_t seed, long column, long row, float scale)
{
    float *values = allocate_host(ggml_nbytes(tensor)), *next = values;
    uint32_t hash;

    for (long y = row; y < row + ggml_nrows(tensor); ++y) {
        for (long x = column; x < column + tensor->ne[0]; ++x) {
            hash    = (((uint32_t)((y * WIDTH) + x) * 4) + seed) * 0x9e3779b1;
            hash    = (hash ^ (hash >> 15)) * 0x85ebca6b;
            hash    = (hash ^ (hash >> 13)) * 0xc2b2ae35;
            *next++ = scale * (((float)(hash >> 16) / 32768) - 1);
        }
    }

    ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));
    free(values);
}

static void block_load(block_t *block)
{
    load(block->in, 0, 0, 0, 1);
    load(block->gate, 1, 0, block->first, 0.1f);
    load(block->up, 2, 0, block->first, 0.1f);
    load(block->down, 3, block->first, 0, 0.1f);
}

/* It returns once the GPU has finished, as MPI needs. */
static void block_compute(block_t *block)
{
    if (ggml_backend_graph_compute(block->backend, block->graph) !=
        GGML_STATUS_SUCCESS) {
        errx(EXIT_FAILURE, "ggml could not compute the block");
    }
}

static void block_destroy(block_t *block)
{
    ggml_backend_buffer_free(block->buffer);
    ggml_free(block->context);
    ggml_backend_free(block->backend);
}

static void exchange(block_t *block, void *address, float *host)
{
    if (mode == STAGED) {
        ggml_backend_tensor_get(block->out, host, 0, count * sizeof(float));
    }

    if (mode != NO_EXCHANGE) {
        MPI_Allreduce(MPI_IN_PLACE, (mode == STAGED) ? host : address,
                      (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }

    if (mode == STAGED) {
        ggml_backend_tensor_set(block->out, host, 0, count * sizeof(float));
    }
}

/* Count the values that differ from those of ggml's CPU back end. */
static long check(const float *result)
{
    float *expected = allocate_host(count * sizeof(float)), largest = 0;
    block_t whole;
    long wrong = 0;

    if (rank == 0) {
        whole = block_define(ggml_backend_cpu_init(), 0, HIDDEN);
        (void)allocate(&whole, 0);
        block_load(&whole);
        block_compute(&whole);
        ggml_backend_tensor_get(whole.out, expected, 0, count * sizeof(float));
        block_destroy(&whole);
    }

    MPI_Bcast(expected, (int)count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; ++i) {
        largest = fmaxf(largest, fabsf(expected[i]));
    }
    for (size_t i = 0; i < count; ++i) {
        wrong += !(fabsf(result[i] - expected[i]) < TOLERANCE * largest);
    }

    free(expected);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return wrong;
}

static void parse(int argc, char **argv)
{
    int is_valid = (ranks <= RANKS_MAX);
    char *end;

    for (int i = 1; i < argc; ++i) {
        if (strncmp(argv[i], "--steps=", 8) == 0) {
            steps = strtol(argv[i] + 8, &end, 10);
            is_valid &= (*end == '\0') && (steps > 0) && (steps <= STEPS_MAX);
        } else if (strncmp(argv[i], "--tokens=", 9) == 0) {
            tokens = strtol(argv[i] + 9, &end, 10);
            is_valid &= (*end == '\0') && (tokens > 0) &&
                        (tokens <= TOKENS_MAX);
        } else if (strcmp(argv[i], "--staged") == 0) {
            mode = STAGED;
        } else if (strcmp(argv[i], "--no-exchange") == 0) {
            mode = NO_EXCHANGE;
        } else if (strcmp(argv[i], "--decode") == 0) {
            decode = 1;
        } else {
            is_valid = 0;
        }
    }

    if (!is_valid) {
        errx(2,
             "usage: ggml [--staged | --no-exchange] [--decode] "
             "[--steps=1..%d] [--tokens=1..%d], on at most %d ranks",
             STEPS_MAX, TOKENS_MAX, RANKS_MAX);
    }
    count = tokens * WIDTH;
}

/* The ranks of a node take its GPUs in turn. */
static ggml_backend_t open_gpu(void)
{
    const int gpus = ggml_backend_vk_get_device_count();
    MPI_Comm node;
    int place;

    if (gpus == 0) {
        errx(EXIT_FAILURE, "ggml has found no GPU. It takes lavapipe only with "
                           "GGML_VK_VISIBLE_DEVICES=0");
    }

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                        &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_free(&node);
    return ggml_backend_vk_init(place % gpus);
}

/* The first hidden unit of a rank. */
static long share_start(long of_rank)
{
    return (HIDDEN / SHARE_UNIT) * of_rank / ranks * SHARE_UNIT;
}

/* A sum that reads the other ranks' tensors in place sends no message. */
static void print_sums(void)
{
    uint64_t bytes[2];

    RDMA_CHECK(vkrdma_counter_read(VKRDMA_COUNTER_REDUCE, NULL, &bytes[0]));
    RDMA_CHECK(
            vkrdma_counter_read(VKRDMA_COUNTER_HOST_REDUCE, NULL, &bytes[1]));
    MPI_Allreduce(MPI_IN_PLACE, bytes, 2, MPI_UINT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    if (rank == 0) {
        printf("summed: %zu bytes in place, %zu bytes in host memory\n",
               (size_t)(bytes[0] - bytes[1]), (size_t)bytes[1]);
    }
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) -
           (*(const double *)a < *(const double *)b);
}

/* In microseconds. The first steps compile shaders and import memory. */
static double median(double *seconds)
{
    qsort(seconds, steps, sizeof(*seconds), compare_times);
    return 1e6 * seconds[(steps - 1) / 2];
}

static void print_times(double computing, double exchanging)
{
    printf("time:   %.1f us to compute, ", computing);
    if (mode == NO_EXCHANGE) {
        printf("with no exchange\n");
    } else {
        printf("%.1f us to sum %zu KiB on %d ranks, %s\n", exchanging,
               count * sizeof(float) / 1024, ranks,
               (mode == STAGED) ? "staged by hand" : "in device memory");
    }
}

int main(int argc, char **argv)
{
    static double computing[STEPS_MAX], exchanging[STEPS_MAX];
    void *address;
    block_t block;
    double start;
    float *host;
    long wrong;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    parse(argc, argv);

    host    = allocate_host(count * sizeof(float));
    block   = (mode == NO_EXCHANGE) ? block_define(open_gpu(), 0, HIDDEN) :
                                      block_define(open_gpu(), share_start(rank),
                                                   share_start(rank + 1));
    address = allocate(&block, mode == IN_DEVICE);
    block_load(&block);
    for (long i = 0; i < steps; ++i) {
        start = MPI_Wtime();
        block_compute(&block);
        computing[i] = MPI_Wtime() - start;

        MPI_Barrier(MPI_COMM_WORLD); /* Only so that the times are apart */
        start = MPI_Wtime();
        exchange(&block, address, host);
        exchanging[i] = MPI_Wtime() - start;
    }

    if (mode == IN_DEVICE) {
        output_route(address);
        print_sums();
    }

    ggml_backend_tensor_get(block.out, host, 0, count * sizeof(float));
    block_destroy(&block);
    wrong = check(host);
    free(host);
    if (rank == 0) {
        print_times(median(computing), median(exchanging));
        printf("check:  %s, %ld of %zu values differ from the CPU's\n",
               wrong ? "FAILED" : "passed", wrong, ranks * count);
    }

    MPI_Finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
