/*
 * Putting a kernel together from templates. Its bits are those of copy/arith.c:
 * an instruction with ".rn" is never fused, and one without ".ftz" keeps
 * denormals.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/ptx.h"

#include <stdio.h>
#include <stdlib.h>

/* In a template, "$" and a letter stand for:
 *
 *   w     the bits of a register that holds one part of an element
 *   v, i  the letter of PTX's type for the first part, and for the second
 *   m     the type of a part in memory
 *   e, p  the bytes of an element, and of a part
 *   c     the comparison that the better value wins
 *   k     a number that differs for each element's code
 *   V     the suffix of a vector access
 *   A, B  the registers of a vector of each input
 *   N, I  the one NaN, as bits; and infinity
 *   U     the real number 1
 */
typedef struct vkrdma_cuda_ptx {
    FILE *file;
    vkrdma_arith_t arith;
    unsigned size, part; /* Bytes */
    unsigned width;      /* Bits */
    unsigned serial;
} vkrdma_cuda_ptx_t;

static const char vkrdma_cuda_ptx_letters[VKRDMA_TYPE_LAST][3] = {
        [VKRDMA_TYPE_INT8] = "s",           [VKRDMA_TYPE_UINT8] = "u",
        [VKRDMA_TYPE_INT16] = "s",          [VKRDMA_TYPE_UINT16] = "u",
        [VKRDMA_TYPE_INT32] = "s",          [VKRDMA_TYPE_UINT32] = "u",
        [VKRDMA_TYPE_INT64] = "s",          [VKRDMA_TYPE_UINT64] = "u",
        [VKRDMA_TYPE_FLOAT] = "f",          [VKRDMA_TYPE_DOUBLE] = "f",
        [VKRDMA_TYPE_FLOAT_COMPLEX] = "ff", [VKRDMA_TYPE_DOUBLE_COMPLEX] = "ff",
        [VKRDMA_TYPE_INT32_INT32] = "ss",   [VKRDMA_TYPE_FLOAT_INT32] = "fs",
        [VKRDMA_TYPE_FLOAT_FLOAT] = "ff",   [VKRDMA_TYPE_DOUBLE_DOUBLE] = "ff",
};

/* The operators take the parts of two elements in x0, x1 and y0, y1, and leave
 * the result in the first. */
/* clang-format off */
#define VKRDMA_CUDA_PTX_LOGIC(_name) \
    "setp.ne.b$w p, x0, 0;\n" \
    "setp.ne." _name ".b$w p, y0, 0, p;\n" \
    "selp.b$w x0, 1, 0, p;\n"

#define VKRDMA_CUDA_PTX_ORDERED \
    "setp.$c.$v$w p, y0, x0;\n" \
    "selp.b$w x0, y0, x0, p;\n"

#define VKRDMA_CUDA_PTX_LOC \
    "setp.$c.$v$w p, x0, y0;\n" \
    "setp.eq.$v$w q, x0, y0;\n" \
    "setp.lt.and.$i$w q, x1, y1, q;\n" \
    "or.pred q, q, p;\n" \
    "selp.b$w x0, x0, y0, p;\n" \
    "selp.b$w x1, x1, y1, q;\n"

#define VKRDMA_CUDA_PTX_ONE_NAN(_to, _from) \
    "setp.nan.f$w p, " _from ", " _from ";\n" \
    "selp.b$w " _to ", $N, " _from ", p;\n"

#define VKRDMA_CUDA_PTX_REAL(_name, _x, _y) \
    _name ".rn.f$w " _x ", " _x ", " _y ";\n" \
    VKRDMA_CUDA_PTX_ONE_NAN(_x, _x)

#define VKRDMA_CUDA_PTX_MULTIPLY \
    "mul.rn.f$w t0, x0, y0;\n" \
    "mul.rn.f$w t1, x1, y1;\n" \
    "mul.rn.f$w t2, x0, y1;\n" \
    "mul.rn.f$w t3, x1, y0;\n" \
    "sub.rn.f$w re, t0, t1;\n" \
    "add.rn.f$w im, t2, t3;\n"

#define VKRDMA_CUDA_PTX_OR_INFINITE(_flag, _part) \
    "testp.infinite.f$w p, " _part ";\n" \
    "or.pred " _flag ", " _flag ", p;\n"

/* An infinite part becomes 1 with its sign. Its finite fellow and a NaN become
 * 0, whose sign cannot show in the result. */
#define VKRDMA_CUDA_PTX_TAME(_part, _of_infinite) \
    "copysign.f$w t0, " _part ", $U;\n" \
    "testp.infinite.f$w p, " _part ";\n" \
    "setp.nan.or.f$w s, " _part ", " _part ", " _of_infinite ";\n" \
    "selp.b$w " _part ", 0, " _part ", s;\n" \
    "selp.b$w " _part ", t0, " _part ", p;\n"

/* By Annex G of C, a product of two NaNs is made again if a factor or one of
 * the four terms is infinite. */
static const char vkrdma_cuda_ptx_complex_product[] =
    VKRDMA_CUDA_PTX_MULTIPLY
    "setp.nan.f$w p, re, re;\n"
    "setp.nan.and.f$w p, im, im, p;\n"
    "@!p bra product$k;\n"
    "testp.infinite.f$w q, x0;\n"
    VKRDMA_CUDA_PTX_OR_INFINITE("q", "x1")
    "testp.infinite.f$w r, y0;\n"
    VKRDMA_CUDA_PTX_OR_INFINITE("r", "y1")
    "or.pred s, q, r;\n"
    VKRDMA_CUDA_PTX_OR_INFINITE("s", "t0")
    VKRDMA_CUDA_PTX_OR_INFINITE("s", "t1")
    VKRDMA_CUDA_PTX_OR_INFINITE("s", "t2")
    VKRDMA_CUDA_PTX_OR_INFINITE("s", "t3")
    "@!s bra product$k;\n"
    VKRDMA_CUDA_PTX_TAME("x0", "q")
    VKRDMA_CUDA_PTX_TAME("x1", "q")
    VKRDMA_CUDA_PTX_TAME("y0", "r")
    VKRDMA_CUDA_PTX_TAME("y1", "r")
    VKRDMA_CUDA_PTX_MULTIPLY
    "mul.rn.f$w re, re, $I;\n"
    "mul.rn.f$w im, im, $I;\n"
    "product$k:\n"
    VKRDMA_CUDA_PTX_ONE_NAN("x0", "re")
    VKRDMA_CUDA_PTX_ONE_NAN("x1", "im");

/* All but the sums and products of reals */
static const char *const vkrdma_cuda_ptx_operators[VKRDMA_OPERATOR_LAST] = {
    [VKRDMA_OPERATOR_SUM]    = "add.$v$w x0, x0, y0;\n",
    [VKRDMA_OPERATOR_PROD]   = "mul.lo.$v$w x0, x0, y0;\n",
    [VKRDMA_OPERATOR_MIN]    = VKRDMA_CUDA_PTX_ORDERED,
    [VKRDMA_OPERATOR_MAX]    = VKRDMA_CUDA_PTX_ORDERED,
    [VKRDMA_OPERATOR_LAND]   = VKRDMA_CUDA_PTX_LOGIC("and"),
    [VKRDMA_OPERATOR_LOR]    = VKRDMA_CUDA_PTX_LOGIC("or"),
    [VKRDMA_OPERATOR_LXOR]   = VKRDMA_CUDA_PTX_LOGIC("xor"),
    [VKRDMA_OPERATOR_BAND]   = "and.b$w x0, x0, y0;\n",
    [VKRDMA_OPERATOR_BOR]    = "or.b$w x0, x0, y0;\n",
    [VKRDMA_OPERATOR_BXOR]   = "xor.b$w x0, x0, y0;\n",
    [VKRDMA_OPERATOR_MINLOC] = VKRDMA_CUDA_PTX_LOC,
    [VKRDMA_OPERATOR_MAXLOC] = VKRDMA_CUDA_PTX_LOC,
};

/* Those, of real and of complex numbers */
static const char *const vkrdma_cuda_ptx_reals[][2] = {
    [VKRDMA_OPERATOR_SUM]  = {VKRDMA_CUDA_PTX_REAL("add", "x0", "y0"),
                              VKRDMA_CUDA_PTX_REAL("add", "x0", "y0")
                              VKRDMA_CUDA_PTX_REAL("add", "x1", "y1")},
    [VKRDMA_OPERATOR_PROD] = {VKRDMA_CUDA_PTX_REAL("mul", "x0", "y0"),
                              vkrdma_cuda_ptx_complex_product},
};

#define VKRDMA_CUDA_PTX_POINTER(_name) \
    "ld.param.u64 " _name ", [arg_" _name "];\n" \
    "cvta.to.global.u64 " _name ", " _name ";\n"

#define VKRDMA_CUDA_PTX_ADDRESSES \
    "add.u64 at_dst, dst, offset;\n" \
    "add.u64 at_a, a, offset;\n" \
    "add.u64 at_b, b, offset;\n"

/* The kernel is these three, with the code for a vector and for an element
 * between them. A thread reads all that it writes, so dst may be an input. */
static const char vkrdma_cuda_ptx_start[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry " VKRDMA_CUDA_PTX_ENTRY "(\n"
    ".param .u64 arg_dst, .param .u64 arg_a, .param .u64 arg_b,\n"
    ".param .u64 arg_head, .param .u64 arg_body, .param .u64 arg_rest)\n"
    "{\n"
    ".reg .pred p, q, r, s;\n"
    ".reg .b32 block, width, thread, threads;\n"
    ".reg .b64 dst, a, b, head, body, rest;\n"
    ".reg .b64 done, stride, offset, at_dst, at_a, at_b;\n"
    ".reg .b$w va<4>, vb<4>, x<2>, y<2>, t<4>, re, im;\n"
    VKRDMA_CUDA_PTX_POINTER("dst")
    VKRDMA_CUDA_PTX_POINTER("a")
    VKRDMA_CUDA_PTX_POINTER("b")
    "ld.param.u64 head, [arg_head];\n"
    "ld.param.u64 body, [arg_body];\n"
    "ld.param.u64 rest, [arg_rest];\n"
    "mov.u32 block, %ctaid.x;\n"
    "mov.u32 width, %ntid.x;\n"
    "mov.u32 thread, %tid.x;\n"
    "mov.u32 threads, %nctaid.x;\n"
    "mad.lo.u32 thread, block, width, thread;\n"
    "mul.lo.u32 threads, threads, width;\n"
    "mul.wide.u32 done, thread, 16;\n"
    "mul.wide.u32 stride, threads, 16;\n"
    "next_vector:\n"
    "setp.ge.u64 p, done, body;\n"
    "@p bra elements;\n"
    "add.u64 offset, done, head;\n"
    VKRDMA_CUDA_PTX_ADDRESSES
    "ld.global.$V $A, [at_a];\n"
    "ld.global.$V $B, [at_b];\n";

static const char vkrdma_cuda_ptx_middle[] =
    "st.global.$V [at_dst], $A;\n"
    "add.u64 done, done, stride;\n"
    "bra next_vector;\n"
    "elements:\n"
    "mul.wide.u32 done, thread, $e;\n"
    "mul.wide.u32 stride, threads, $e;\n"
    "next_element:\n"
    "setp.ge.u64 p, done, rest;\n"
    "@p ret;\n"
    "setp.lt.u64 p, done, head;\n"
    "selp.b64 offset, 0, body, p;\n"
    "add.u64 offset, offset, done;\n"
    VKRDMA_CUDA_PTX_ADDRESSES;

static const char vkrdma_cuda_ptx_end[] =
    "add.u64 done, done, stride;\n"
    "bra next_element;\n"
    "}\n";
/* clang-format on */

static void vkrdma_cuda_ptx_expand(const vkrdma_cuda_ptx_t *ptx, char key)
{
    const char *letters = vkrdma_cuda_ptx_letters[ptx->arith.type];
    const int greatest  = (ptx->arith.operation == VKRDMA_OPERATOR_MAX) ||
                         (ptx->arith.operation == VKRDMA_OPERATOR_MAXLOC);
    const int wide            = (ptx->width == 64);
    const char *const texts[] = {
            ['c'] = greatest ? "gt" : "lt",
            ['V'] = wide ? "v2.b64" : "v4.b32",
            ['A'] = wide ? "{va0, va1}" : "{va0, va1, va2, va3}",
            ['B'] = wide ? "{vb0, vb1}" : "{vb0, vb1, vb2, vb3}",
            ['N'] = wide ? "0x7FF8000000000000" : "0x7FC00000",
            ['I'] = wide ? "0d7FF0000000000000" : "0f7F800000",
            ['U'] = wide ? "0d3FF0000000000000" : "0f3F800000",
    };

    switch (key) {
    case 'w':
        fprintf(ptx->file, "%u", ptx->width);
        break;
    case 'v':
    case 'i':
        fputc(letters[key == 'i'], ptx->file);
        break;
    case 'm': /* A narrow integer is extended as it is loaded. */
        fprintf(ptx->file, "%c%u", (ptx->part < 4) ? letters[0] : 'b',
                8 * ptx->part);
        break;
    case 'e':
    case 'p':
        fprintf(ptx->file, "%u", (key == 'e') ? ptx->size : ptx->part);
        break;
    case 'k':
        fprintf(ptx->file, "%u", ptx->serial);
        break;
    default:
        fputs(texts[(unsigned char)key], ptx->file);
        break;
    }
}

static void vkrdma_cuda_ptx_put(const vkrdma_cuda_ptx_t *ptx, const char *text)
{
    for (; *text != '\0'; ++text) {
        if (*text == '$') {
            vkrdma_cuda_ptx_expand(ptx, *++text);
        } else {
            fputc(*text, ptx->file);
        }
    }
}

static void vkrdma_cuda_ptx_operator(vkrdma_cuda_ptx_t *ptx)
{
    const vkrdma_operator_t operation = ptx->arith.operation;
    const int rounds = (vkrdma_cuda_ptx_letters[ptx->arith.type][0] == 'f') &&
                       (operation <= VKRDMA_OPERATOR_PROD);

    ++ptx->serial;
    vkrdma_cuda_ptx_put(
            ptx,
            rounds ? vkrdma_cuda_ptx_reals[operation][ptx->size > ptx->part] :
                     vkrdma_cuda_ptx_operators[operation]);
}

/* The element at a byte of the vectors, where it is a field of a register. */
static void vkrdma_cuda_ptx_field(vkrdma_cuda_ptx_t *ptx, unsigned byte)
{
    const char letter   = vkrdma_cuda_ptx_letters[ptx->arith.type][0];
    const unsigned word = byte / 4, shift = 8 * (byte % 4),
                   bits = 8 * ptx->size;

    fprintf(ptx->file,
            "bfe.%c32 x0, va%u, %u, %u;\nbfe.%c32 y0, vb%u, %u, %u;\n", letter,
            word, shift, bits, letter, word, shift, bits);
    vkrdma_cuda_ptx_operator(ptx);
    fprintf(ptx->file, "bfi.b32 va%u, x0, va%u, %u, %u;\n", word, word, shift,
            bits);
}

/* The same where each of its parts is a register. */
static void vkrdma_cuda_ptx_words(vkrdma_cuda_ptx_t *ptx, unsigned byte)
{
    const unsigned word = byte / ptx->part, parts = ptx->size / ptx->part;
    unsigned i;

    for (i = 0; i < parts; ++i) {
        fprintf(ptx->file, "mov.b%u x%u, va%u;\nmov.b%u y%u, vb%u;\n",
                ptx->width, i, word + i, ptx->width, i, word + i);
    }

    vkrdma_cuda_ptx_operator(ptx);
    for (i = 0; i < parts; ++i) {
        fprintf(ptx->file, "mov.b%u va%u, x%u;\n", ptx->width, word + i, i);
    }
}

/* An element in memory, which is aligned only to its parts. */
static void vkrdma_cuda_ptx_element(vkrdma_cuda_ptx_t *ptx)
{
    const int has_two = (ptx->size > ptx->part);

    vkrdma_cuda_ptx_put(ptx, "ld.global.$m x0, [at_a];\n"
                             "ld.global.$m y0, [at_b];\n");
    if (has_two) {
        vkrdma_cuda_ptx_put(ptx, "ld.global.$m x1, [at_a+$p];\n"
                                 "ld.global.$m y1, [at_b+$p];\n");
    }

    vkrdma_cuda_ptx_operator(ptx);
    vkrdma_cuda_ptx_put(ptx, "st.global.$m [at_dst], x0;\n");
    if (has_two) {
        vkrdma_cuda_ptx_put(ptx, "st.global.$m [at_dst+$p], x1;\n");
    }
}

char *vkrdma_cuda_ptx(vkrdma_arith_t arith)
{
    vkrdma_cuda_ptx_t ptx = {.arith = arith,
                             .size  = vkrdma_arith_size(arith),
                             .part  = vkrdma_arith_alignment(arith)};
    char *text            = NULL;
    size_t length;
    int failed;

    ptx.width = (ptx.part == 8) ? 64 : 32;
    ptx.file  = open_memstream(&text, &length);
    if (ptx.file == NULL) {
        return NULL;
    }

    vkrdma_cuda_ptx_put(&ptx, vkrdma_cuda_ptx_start);
    for (unsigned byte = 0; byte < VKRDMA_CUDA_PTX_VECTOR; byte += ptx.size) {
        if (ptx.part < 4) {
            vkrdma_cuda_ptx_field(&ptx, byte);
        } else {
            vkrdma_cuda_ptx_words(&ptx, byte);
        }
    }

    vkrdma_cuda_ptx_put(&ptx, vkrdma_cuda_ptx_middle);
    vkrdma_cuda_ptx_element(&ptx);
    vkrdma_cuda_ptx_put(&ptx, vkrdma_cuda_ptx_end);

    failed = ferror(ptx.file);
    if ((fclose(ptx.file) != 0) || failed) {
        free(text);
        return NULL;
    }

    return text;
}
