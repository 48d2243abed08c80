/*
 * The double's form of a kernel: the little of PTX that ours need.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef CUDA_DOUBLE_PTX_H_
#define CUDA_DOUBLE_PTX_H_

#include "double.h"

#define PTX_SLOTS    128
#define PTX_STEPS    512
#define PTX_OPERANDS 5
#define PTX_NAME_MAX 32

/* clang-format off */
#define PTX_OPCODES(_each) \
    _each(add) _each(and) _each(bfe) _each(bfi) _each(bra) _each(copysign) \
    _each(cvta) _each(div) _each(ld) _each(mad) _each(mov) _each(mul) \
    _each(or) _each(ret) _each(selp) _each(setp) _each(shr) _each(st) \
    _each(sub) _each(testp) _each(xor)

#define PTX_MODIFIERS(_each) \
    _each(and) _each(eq) _each(ge) _each(global) _each(gt) _each(infinite) \
    _each(lo) _each(lt) _each(nan) _each(ne) _each(or) _each(param) \
    _each(pred) _each(rn) _each(to) _each(v2) _each(v4) _each(wide) _each(xor)
/* clang-format on */

#define PTX_OPCODE(_name)   PTX_OP_##_name,
#define PTX_MODIFIER(_name) PTX_MOD_##_name,

typedef enum {
    PTX_OPCODES(PTX_OPCODE)
} ptx_opcode_t;

enum {
    PTX_MODIFIERS(PTX_MODIFIER)
};

#define PTX_HAS(_step, _name) (((_step)->modifiers >> PTX_MOD_##_name) & 1)

/* Registers, parameters, labels and constants are all slots. */
enum {
    PTX_SLOT_TRUE,
    PTX_SLOT_THREAD,
    PTX_SLOT_THREADS,
    PTX_SLOT_BLOCK,
    PTX_SLOT_BLOCKS,
    PTX_SLOT_PARAMS
};

typedef struct ptx_step {
    ptx_opcode_t opcode;
    unsigned modifiers;
    char kind; /* The letter of its type */
    unsigned bits;
    unsigned guard, unless;
    unsigned operands[PTX_OPERANDS];
    unsigned displacement; /* Of its address */
} ptx_step_t;

/* Also its one function. */
struct CUmod_st {
    unsigned long long context_id;
    char entry[PTX_NAME_MAX];
    char names[PTX_SLOTS][PTX_NAME_MAX];
    uint64_t values[PTX_SLOTS];
    ptx_step_t steps[PTX_STEPS];
    unsigned param_count, slot_count, step_count;
    struct CUmod_st *next;
};

/* Run every thread. A fault aborts, as it would end a real context. */
void ptx_run(CUmodule module, unsigned blocks, unsigned threads,
             CUstream stream);

#endif
