/*
 * The kernel that packs, and the choice between it and copies of rows.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/pack.h"

#include "copy/view.h"
#include "cuda/copy.h"
#include "cuda/memory.h"
#include "cuda/module.h"
#include "cuda/ptx.h"

#include <string.h>

/* Seconds for a call of the driver, and for a row that a copy engine takes */
#define VKRDMA_CUDA_BOX_COST 3e-6
#define VKRDMA_CUDA_ROW_COST 2.2e-9

/* The calls that are worth a kernel. To or from the host they are more, since
 * there only a kernel would wait for its turn on the GPU. */
#define VKRDMA_CUDA_BOXES_ON_GPU  4
#define VKRDMA_CUDA_BOXES_TO_HOST 32

/* Within a GPU, it also beats one copy of this many rows. */
#define VKRDMA_CUDA_ROWS_ON_GPU 8192

/* clang-format off */
#define VKRDMA_CUDA_PACK_ARGS(_each) \
    _each(strided) _each(packed) _each(table) _each(runs) _each(unpacks) \
    _each(position) _each(length) _each(unit) _each(block) \
    _each(count_a) _each(count_b) _each(count_c) \
    _each(stride_a) _each(stride_b) _each(stride_c) _each(stride_d)

#define VKRDMA_CUDA_PACK_PARAM(_name) ".param .u64 arg_" #_name ",\n"
#define VKRDMA_CUDA_PACK_LOAD(_name) \
    ".reg .b64 " #_name ";\n" \
    "ld.param.u64 " #_name ", [arg_" #_name "];\n"

/* Take the index of one dimension out of "element". */
#define VKRDMA_CUDA_PACK_DIM(_letter) \
    "div.u64 outer, element, count_" _letter ";\n" \
    "mul.lo.u64 low, outer, count_" _letter ";\n" \
    "sub.u64 low, element, low;\n" \
    "mad.lo.u64 offset, low, stride_" _letter ", offset;\n" \
    "mov.b64 element, outer;\n"

#define VKRDMA_CUDA_PACK_COPY(_bytes, _type, _value) \
    "setp.eq.u64 p, unit, " #_bytes ";\n" \
    "@p ld.global." _type " " _value ", [from];\n" \
    "@p st.global." _type " [to], " _value ";\n"

/* As glsl/pack.glsl of the Vulkan side, in 64 bits */
static const char vkrdma_cuda_pack_text[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry " VKRDMA_CUDA_PTX_ENTRY "(\n"
    VKRDMA_CUDA_PACK_ARGS(VKRDMA_CUDA_PACK_PARAM)
    ".param .u64 arg_step)\n"
    "{\n"
    ".reg .pred p;\n"
    ".reg .b32 group, width, thread, word;\n"
    ".reg .b64 done, element, outer, offset, low, high, middle, at, x, y;\n"
    ".reg .b64 to, from;\n"
    VKRDMA_CUDA_PACK_ARGS(VKRDMA_CUDA_PACK_LOAD)
    VKRDMA_CUDA_PACK_LOAD(step)
    "mov.u32 group, %ctaid.x;\n"
    "mov.u32 width, %ntid.x;\n"
    "mov.u32 thread, %tid.x;\n"
    "mad.lo.u32 thread, group, width, thread;\n"
    "mul.wide.u32 done, thread, 1;\n"
    "mul.lo.u64 done, done, unit;\n"
    "next_unit:\n"
    "setp.ge.u64 p, done, length;\n"
    "@p ret;\n"
    "add.u64 at, position, done;\n"
    "div.u64 element, at, block;\n"
    "mul.lo.u64 offset, element, block;\n"
    "sub.u64 offset, at, offset;\n"
    "setp.eq.u64 p, runs, 0;\n"
    "@p bra dimensions;\n"
    "mov.b64 low, 0;\n"
    "mov.b64 high, runs;\n"
    "search:\n"
    "add.u64 middle, low, high;\n"
    "shr.u64 middle, middle, 1;\n"
    "mad.lo.u64 at, middle, 16, table;\n"
    "ld.global.v2.u64 {x, y}, [at];\n"
    "setp.eq.u64 p, middle, low;\n"
    "@p bra found;\n"
    "setp.gt.u64 p, x, offset;\n"
    "selp.b64 high, middle, high, p;\n"
    "selp.b64 low, low, middle, p;\n"
    "bra search;\n"
    "found:\n"
    "sub.u64 y, y, x;\n"
    "add.u64 offset, offset, y;\n"
    "dimensions:\n"
    VKRDMA_CUDA_PACK_DIM("a")
    VKRDMA_CUDA_PACK_DIM("b")
    VKRDMA_CUDA_PACK_DIM("c")
    "mad.lo.u64 offset, element, stride_d, offset;\n"
    "add.u64 offset, strided, offset;\n"
    "add.u64 at, packed, done;\n"
    "setp.eq.u64 p, unpacks, 0;\n"
    "selp.b64 to, at, offset, p;\n"
    "selp.b64 from, offset, at, p;\n"
    VKRDMA_CUDA_PACK_COPY(16, "v2.u64", "{x, y}")
    VKRDMA_CUDA_PACK_COPY(8, "u64", "x")
    VKRDMA_CUDA_PACK_COPY(4, "u32", "word")
    VKRDMA_CUDA_PACK_COPY(2, "u16", "word")
    VKRDMA_CUDA_PACK_COPY(1, "u8", "word")
    "add.u64 done, done, step;\n"
    "bra next_unit;\n"
    "}\n";
/* clang-format on */

#define VKRDMA_CUDA_PACK_FIELD(_name)   uint64_t _name;
#define VKRDMA_CUDA_PACK_POINTER(_name) &args._name,

static char *vkrdma_cuda_pack_source(vkrdma_arith_t unused)
{
    return strdup(vkrdma_cuda_pack_text);
}

static const vkrdma_cuda_source_t vkrdma_cuda_packer = {
        VKRDMA_CUDA_KERNEL_PACK, vkrdma_cuda_pack_source};

/* It is asked for each piece of an operation too, so it goes by all of it. */
static int vkrdma_cuda_wants_kernel(const vkrdma_walk_t *walk, int on_gpu)
{
    const size_t size = vkrdma_layout_size(walk->layout);

    return ((walk->layout->runs == NULL) || (walk->table != NULL)) &&
           ((vkrdma_layout_boxes(walk->layout, size) >
             (on_gpu ? VKRDMA_CUDA_BOXES_ON_GPU : VKRDMA_CUDA_BOXES_TO_HOST)) ||
            (on_gpu && (vkrdma_layout_rows(walk->layout, size) >=
                        VKRDMA_CUDA_ROWS_ON_GPU)));
}

double vkrdma_cuda_pack_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    const int on_gpu    = (vkrdma_op_packed(op)->block != NULL);
    const size_t length = op->src.length;
    const double bytes  = (double)length / (load->queue.bandwidth *
                                           (on_gpu ? VKRDMA_STREAM_GAIN : 1));

    if (vkrdma_cuda_wants_kernel(&op->walk, on_gpu)) {
        return VKRDMA_CUDA_KERNEL_LATENCY + bytes +
               (on_gpu ? 0 : (VKRDMA_CONTEXT_SWITCH / 2));
    }

    return VKRDMA_CUDA_KERNEL_LATENCY + bytes +
           ((double)(vkrdma_layout_boxes(op->walk.layout, length) - 1) *
            VKRDMA_CUDA_BOX_COST) +
           ((double)vkrdma_layout_rows(op->walk.layout, length) *
            VKRDMA_CUDA_ROW_COST);
}

void vkrdma_cuda_pack_admit(const vkrdma_op_t *op, vkrdma_cuda_device_t *device,
                            unsigned long long epoch)
{
    if (vkrdma_cuda_wants_kernel(&op->walk,
                                 vkrdma_op_packed(op)->block != NULL)) {
        (void)vkrdma_cuda_module_get(device, epoch, &vkrdma_cuda_packer);
    }
}

/* Where a kernel reads a layout's runs; 0 if it cannot. */
static CUdeviceptr vkrdma_cuda_pack_table(const vkrdma_span_t *table,
                                          const vkrdma_cuda_device_t *device,
                                          unsigned long long epoch)
{
    const vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(table->block);
    vkrdma_cuda_view_t *view;

    return ((vkrdma_block_view(table->block, VKRDMA_ENGINE_STREAM,
                               (void **)&view) == UCS_OK) &&
            vkrdma_cuda_view_is_live(view, device, epoch) &&
            ((memory == NULL) || vkrdma_cuda_memory_is_live(memory))) ?
                   (view->pointer + table->offset) :
                   0;
}

/* UCS_ERR_UNSUPPORTED if the kernel cannot be sure to reach it all. */
static ucs_status_t vkrdma_cuda_pack_launch(const vkrdma_move_t *move,
                                            const vkrdma_cuda_copy_t *ends,
                                            const vkrdma_cuda_device_t *device,
                                            unsigned long long epoch,
                                            CUstream stream)
{
    const vkrdma_layout_t *layout = move->walk->layout;
    const int unpacks             = (move->type == VKRDMA_OP_UNPACK);
    CUfunction function           = vkrdma_cuda_module_find(device, epoch,
                                                            &vkrdma_cuda_packer);
    struct {
        VKRDMA_CUDA_PACK_ARGS(VKRDMA_CUDA_PACK_FIELD)
    } args              = {.strided  = (unpacks ? ends->dst : ends->src).pointer,
                           .packed   = (unpacks ? ends->src : ends->dst).pointer,
                           .unpacks  = unpacks,
                           .position = move->position,
                           .length   = move->length,
                           .block    = layout->block,
                           .count_a  = 1,
                           .count_b  = 1,
                           .count_c  = 1};
    uint64_t *counts[]  = {&args.count_a, &args.count_b, &args.count_c, NULL};
    uint64_t *strides[] = {&args.stride_a, &args.stride_b, &args.stride_c,
                           &args.stride_d};
    uint64_t step;
    void *params[] = {VKRDMA_CUDA_PACK_ARGS(VKRDMA_CUDA_PACK_POINTER) & step};
    unsigned grid;

    if (layout->runs != NULL) {
        args.runs  = layout->runs->count;
        args.table = vkrdma_cuda_pack_table(move->walk->table, device, epoch);
    }

    if ((function == NULL) || ((args.runs != 0) && (args.table == 0)) ||
        !vkrdma_cuda_kernel_reaches(move->dst, move->dst_view,
                                    vkrdma_move_reach(move, 1).offset, 1,
                                    device) ||
        !vkrdma_cuda_kernel_reaches(move->src, move->src_view,
                                    vkrdma_move_reach(move, 0).offset, 0,
                                    device)) {
        return UCS_ERR_UNSUPPORTED;
    }

    for (unsigned i = 0; i < layout->dim_count; ++i) {
        *strides[i] = layout->dims[i].stride;
        if (counts[i] != NULL) {
            *counts[i] = layout->dims[i].count;
        }
    }

    args.unit = vkrdma_layout_unit(layout, args.strided | args.packed |
                                                   args.position | args.length);
    grid      = vkrdma_cuda_grid(args.length / args.unit);
    step      = args.unit * grid * VKRDMA_CUDA_BLOCK_THREADS;
    return VKRDMA_CUDA_CALL(cuLaunchKernel, function, grid, 1, 1,
                            VKRDMA_CUDA_BLOCK_THREADS, 1, 1, 0, stream, params,
                            NULL);
}

ucs_status_t vkrdma_cuda_pack_start(const vkrdma_move_t *move,
                                    const vkrdma_cuda_device_t *device,
                                    unsigned long long epoch, CUstream stream)
{
    const int on_gpu = (move->dst->host == NULL) && (move->src->host == NULL);
    ucs_status_t status = UCS_ERR_UNSUPPORTED;
    vkrdma_cuda_side_t *strided, *packed;
    vkrdma_cuda_copy_t copy;
    vkrdma_cursor_t cursor;
    CUdeviceptr origin;
    vkrdma_box_t box;

    vkrdma_cuda_copy_init(&copy, move);
    if (vkrdma_cuda_wants_kernel(move->walk, on_gpu)) {
        status = vkrdma_cuda_pack_launch(move, &copy, device, epoch, stream);
    }
    if (status != UCS_ERR_UNSUPPORTED) {
        return status;
    }

    strided = (move->type == VKRDMA_OP_PACK) ? &copy.src : &copy.dst;
    packed  = (move->type == VKRDMA_OP_PACK) ? &copy.dst : &copy.src;
    origin  = strided->pointer;
    vkrdma_cursor_init(&cursor, move->walk->layout, move->position,
                       move->length);
    for (status = UCS_OK;
         (status == UCS_OK) && vkrdma_cursor_next(&cursor, &box);
         packed->pointer += box.width * box.rows) {
        strided->pointer = origin + box.offset;
        strided->pitch   = box.stride;
        packed->pitch = copy.width = box.width;
        copy.height                = box.rows;
        status                     = vkrdma_cuda_copy_start(&copy, stream);
    }
    return status;
}
