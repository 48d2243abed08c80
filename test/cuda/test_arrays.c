/*
 * The address of an array moves exactly its listed tiles.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/arrays.h"

#include <stdlib.h>
#include <time.h>

static test_node_t alice = {.name = "alice"};
static test_node_t bob   = {.name = "bob"};

static test_buffer_t *
alloc_layout(test_node_t *node, const test_layout_t *layout)
{
    return test_alloc(node, &layout->memory, test_layout_size(layout));
}

/* A peer cannot import an array, so UCP passes it through device fragments. */
static void
expect_device_copies(const test_buffer_t *src, const test_buffer_t *dst)
{
    test_counters_t moved = test_transfer(TEST_OP_TAG, test_whole(src),
                                          test_whole(dst));

    if (test_cuda_is_ours()) {
        test_compare(moved.bytes[VKRDMA_COUNTER_PEER], ==, src->size);
        test_compare(moved.bytes[VKRDMA_COUNTER_BOUNCE], ==, 0);
    } else {
        test_expect_staged(&moved, src->size);
    }
}

static void tiles_reach_a_linear_buffer_on_the_device(void)
{
    test_buffer_t *a = alloc_layout(&alice, test_arg());
    test_buffer_t *b = test_alloc(&bob, &test_malloc.memory, a->size);
    test_counters_t moved;

    expect_device_copies(a, b);
    moved = test_transfer(TEST_OP_TAG, test_whole(b), test_whole(a));
    if (test_cuda_is_ours()) {
        test_expect_zero_copy(&moved, a->size);
    }
    test_transfer(TEST_OP_TAG, test_range(b, 2, a->size - 1009),
                  test_range(a, 1003, a->size - 1009));
}

static void tiles_reach_another_array(void)
{
    test_buffer_t *a = alloc_layout(&alice, test_arg());
    test_buffer_t *b = alloc_layout(&bob, test_arg());
    test_op_t op;

    expect_device_copies(a, b);
    for (op = TEST_OP_AM; op < TEST_OP_LAST; ++op) {
        test_transfer(op, test_whole(a), test_whole(b));
    }

    test_transfer(TEST_OP_TAG, test_range(a, 5, 2), test_range(b, 3, 2));
}

static void any_range_copies_between_any_two_arrays(void)
{
    test_buffer_t *a = alloc_layout(NULL, test_arg());
    uint64_t random  = 1;
    test_range_t src, dst;
    size_t i, mask;
    test_buffer_t *b;

    for (i = 0; test_layouts[i / 2] != NULL; ++i) {
        b    = alloc_layout(NULL, test_layouts[i / 2]);
        mask = (i % 2) ? 0xffff : 0xfffc; /* Inside elements, or between */
        src  = test_range(a, test_random(&random) & mask,
                          test_random(&random) & mask);
        dst  = test_range(b, test_random(&random) & mask, src.length);
        test_fill(src, i + 1);
        test_fill(dst, 0);
        test_ok(vkrdma_memcpy(test_address(dst), test_address(src),
                              src.length));
        test_verify(dst, i + 1);
        test_free(b);
    }
}

static ucs_status_t
try_list(const CUarrayMapInfo *list, unsigned count, size_t *length_p)
{
    vkrdma_cuda_array_params_t params = {.map_info = list, .count = count};
    ucs_status_t status;
    void *address;

    status = vkrdma_cuda_array_register(&params, &address, length_p);
    return (status == UCS_OK) ? vkrdma_deregister(address) : status;
}

static void later_entries_undo_earlier_ones(void)
{
    test_array_t array = *(test_array_t *)alloc_layout(NULL, &test_flat)->state;
    CUarrayMapInfo *list = array.list;
    size_t length;

    list[2]                     = list[0];
    list[2].memOperationType    = CU_MEM_OPERATION_TYPE_UNMAP;
    list[2].memHandle.memHandle = 0;
    test_ok(try_list(list, 3, &length));
    test_compare(length, ==, 64 * TEST_KIB);

    list[3] = list[0];
    list[4] = list[0];
    test_ok(try_list(list, 5, &length));
    test_compare(length, ==, test_layout_size(&test_flat));

    test_refused(try_list(&list[2], 1, &length), UCS_ERR_INVALID_PARAM,
                 "nothing mapped");
    list[2].subresource.sparseLevel.extentWidth = 128;
    test_refused(try_list(list, 3, &length), UCS_ERR_UNSUPPORTED,
                 "\\[2\\] covers part");
}

static CUarrayMapInfo
tiles_at(CUarrayMapInfo info, unsigned x, unsigned y, unsigned side)
{
    info.subresource.sparseLevel.offsetX      = 128 * x;
    info.subresource.sparseLevel.offsetY      = 128 * y;
    info.subresource.sparseLevel.extentWidth  = 128 * side;
    info.subresource.sparseLevel.extentHeight = 128 * side;
    return info;
}

/* Nothing is copied, so nothing needs to be mapped. */
static void an_entry_for_each_tile_is_read_quickly(void)
{
    const unsigned side = 256, count = side * side;
    const test_array_t *model     = alloc_layout(NULL, &test_flat)->state;
    CUarrayMapInfo *list          = calloc(count + 2, sizeof(*list));
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width       = 128ul * side,
                                     .Height      = 128ul * side,
                                     .Format      = CU_AD_FORMAT_UNSIGNED_INT32,
                                     .NumChannels = 1,
                                     .Flags       = CUDA_ARRAY3D_SPARSE};
    CUarrayMapInfo info           = model->list[0];
    clock_t start, few;
    size_t length;
    unsigned i;

    test_cu(cuArray3DCreate(&info.resource.array, &shape));
    for (i = 0; i < count; ++i) {
        list[i] = tiles_at(info, i % side, i / side, 1);
    }

    /* A search of all earlier entries would take 256 times as long. */
    start = clock();
    test_ok(try_list(list, count / 16, &length));
    few = clock() - start;
    test_ok(try_list(list, count, &length));
    test_compare(clock() - start, <, 100 * few);
    test_compare(length, ==, 64 * TEST_KIB * count);

    list[count]                     = tiles_at(info, 7, 9, 3);
    list[count].memOperationType    = CU_MEM_OPERATION_TYPE_UNMAP;
    list[count].memHandle.memHandle = 0;
    list[count + 1]                 = tiles_at(info, 9, 11, 2);
    test_ok(try_list(list, count + 2, &length));
    test_compare(length, ==, 64 * TEST_KIB * (count - 9 + 1));

    list[count] = tiles_at(info, 7, 9, 3);
    test_refused(try_list(list, count + 2, &length), UCS_ERR_UNSUPPORTED,
                 "\\[65537\\] covers part");
    test_cu(cuArrayDestroy(info.resource.array));
    free(list);
}

#define EXPECT_REFUSED(_entry, _field, _value, _status, _pattern) \
    do { \
        test_array_t copy = *array; \
        size_t length; \
\
        copy.list[_entry]._field = (_value); \
        test_refused(try_list(copy.list, copy.count, &length), \
                     UCS_ERR_##_status, "\\[" #_entry "\\].*" _pattern); \
    } while (0)

#define EXPECT_INVALID(_field, _value, _pattern) \
    EXPECT_REFUSED(1, _field, _value, INVALID_PARAM, _pattern)

static void bad_entries_are_refused_by_name(void)
{
    const test_array_t *array = alloc_layout(NULL, &test_mipmapped)->state;

    EXPECT_INVALID(flags, 1, "flags");
    EXPECT_INVALID(reserved[1], 1, "reserved");
    EXPECT_INVALID(deviceBitMask, 0, "deviceBitMask");
    EXPECT_INVALID(deviceBitMask, 2, "deviceBitMask");
    EXPECT_INVALID(deviceBitMask, 3, "deviceBitMask");
    EXPECT_INVALID(resourceType, CU_RESOURCE_TYPE_LINEAR, "resourceType");
    EXPECT_INVALID(resource.mipmap, NULL, "resource");
    EXPECT_INVALID(memOperationType, CU_MEM_OPERATION_TYPE_UNMAP, "memHandle");
    EXPECT_INVALID(subresource.sparseLevel.offsetX, 100, "offsetX");
    EXPECT_INVALID(subresource.sparseLevel.offsetZ, 1, "offsetZ");
    EXPECT_INVALID(subresource.sparseLevel.extentWidth, 384, "extentWidth");
    EXPECT_INVALID(subresource.sparseLevel.extentHeight, 100, "extentHeight");
    EXPECT_INVALID(subresource.sparseLevel.layer, 2, "layer");
    EXPECT_INVALID(subresource.sparseLevel.level, 3, "level");
    EXPECT_REFUSED(2, subresource.miptail.offset, 65536, UNSUPPORTED,
                   "part of a mip tail");
}

#define EVERY_LAYOUT(_layout) \
    TEST_CASE_WITH(tiles_reach_a_linear_buffer_on_the_device, _layout), \
            TEST_CASE_WITH(tiles_reach_another_array, _layout), \
            TEST_CASE_IN_WITH(any_range_copies_between_any_two_arrays, alice, \
                              _layout)

TEST_MAIN(EVERY_LAYOUT(test_flat), EVERY_LAYOUT(test_layered),
          EVERY_LAYOUT(test_volume), EVERY_LAYOUT(test_pyramid),
          EVERY_LAYOUT(test_mipmapped), EVERY_LAYOUT(test_deferred),
          TEST_CASE_IN(later_entries_undo_earlier_ones, alice),
          TEST_CASE_IN(an_entry_for_each_tile_is_read_quickly, alice),
          TEST_CASE_IN(bad_entries_are_refused_by_name, alice))
