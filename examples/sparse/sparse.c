/*
 * Rank 0 paints the diagonal tiles of a huge sparse CUDA array and sends just
 * those to the other ranks, which map the same tiles and check what arrives.
 *
 *     mpicc sparse.c -o sparse $(pkg-config --cflags --libs vkrdma) -lcuda
 *     mpirun -n 2 vkrdma-run --cuda ./sparse
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <mpi.h>
#include <vkrdma_cuda.h>

#include <stdio.h>
#include <stdlib.h>

#define SIDE  4096 /* Of the array, in 32-bit elements */
#define TILE  128  /* Of a tile of such elements */
#define TILES (SIDE / TILE)

/* CUDA and libvkrdma both return 0 for success. */
#define CHECK(_call) \
    do { \
        int _result = (_call); \
        if (_result != 0) { \
            fprintf(stderr, "sparse: %s failed with %d\n", #_call, _result); \
            MPI_Abort(MPI_COMM_WORLD, 1); \
        } \
    } while (0)

#define TILE_BYTES (sizeof(uint32_t) * TILE * TILE)

/* Create an array, and back its diagonal with memory as "list" then says. */
static CUarray create_array(CUarrayMapInfo list[TILES])
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {
            .Width       = SIDE,
            .Height      = SIDE,
            .Format      = CU_AD_FORMAT_UNSIGNED_INT32,
            .NumChannels = 1,
            .Flags       = CUDA_ARRAY3D_SPARSE,
    };
    CUmemAllocationProp properties = {
            .type             = CU_MEM_ALLOCATION_TYPE_PINNED,
            .location         = {CU_MEM_LOCATION_TYPE_DEVICE, 0},
            .allocFlags.usage = CU_MEM_CREATE_USAGE_TILE_POOL,
    };
    CUmemGenericAllocationHandle pool;
    CUarray array;

    CHECK(cuArray3DCreate(&array, &shape));
    CHECK(cuMemCreate(&pool, TILES * TILE_BYTES, &properties, 0));
    for (unsigned i = 0; i < TILES; ++i) {
        list[i] = (CUarrayMapInfo){
                .resourceType            = CU_RESOURCE_TYPE_ARRAY,
                .resource.array          = array,
                .subresource.sparseLevel = {0, 0, i * TILE, i * TILE, 0, TILE,
                                            TILE, 1},
                .memOperationType        = CU_MEM_OPERATION_TYPE_MAP,
                .memHandle.memHandle     = pool,
                .offset                  = i * TILE_BYTES,
                .deviceBitMask           = 1,
        };
    }

    CHECK(cuMemMapArrayAsync(list, TILES, NULL));
    CHECK(cuCtxSynchronize());
    return array;
}

static uint32_t colour(size_t tile, size_t element)
{
    return (uint32_t)((tile << 24) | element);
}

static void paint(CUarray array, size_t i)
{
    static uint32_t tile[TILE * TILE];
    CUDA_MEMCPY3D copy = {
            .srcMemoryType = CU_MEMORYTYPE_HOST,
            .srcHost       = tile,
            .srcPitch      = TILE * sizeof(*tile),
            .srcHeight     = TILE,
            .dstMemoryType = CU_MEMORYTYPE_ARRAY,
            .dstArray      = array,
            .dstXInBytes   = i * TILE * sizeof(*tile),
            .dstY          = i * TILE,
            .WidthInBytes  = TILE * sizeof(*tile),
            .Height        = TILE,
            .Depth         = 1,
    };

    for (size_t element = 0; element < (size_t)TILE * TILE; ++element) {
        tile[element] = colour(i, element);
    }

    CHECK(cuMemcpy3D(&copy));
    CHECK(cuCtxSynchronize());
}

/* The address holds the tiles in the order of the list, each row by row. */
static int count_wrong(const void *address)
{
    static uint32_t tiles[TILES][TILE * TILE];
    int wrong = 0;

    CHECK(vkrdma_memcpy(tiles, address, sizeof(tiles)));
    for (size_t i = 0; i < TILES; ++i) {
        for (size_t element = 0; element < (size_t)TILE * TILE; ++element) {
            wrong += tiles[i][element] != colour(i, element);
        }
    }

    return wrong;
}

int main(int argc, char **argv)
{
    CUarrayMapInfo list[TILES];
    vkrdma_cuda_array_params_t params = {.map_info = list, .count = TILES};
    CUcontext context;
    CUdevice device;
    int rank, wrong;
    CUarray array;
    void *address;
    size_t length;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));

    array = create_array(list);
    for (size_t i = 0; (rank == 0) && (i < TILES); ++i) {
        paint(array, i);
    }

    CHECK(vkrdma_cuda_array_register(&params, &address, &length));
    MPI_Bcast(address, (int)length, MPI_BYTE, 0, MPI_COMM_WORLD);

    wrong = count_wrong(address);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("sent %d of %d tiles, %zu KiB: %d elements are wrong\n", TILES,
               TILES * TILES, length / 1024, wrong);
    }

    CHECK(vkrdma_deregister(address));
    CHECK(cuArrayDestroy(array));
    CHECK(cuMemRelease(list->memHandle.memHandle));
    MPI_Finalize();
    return (wrong == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
