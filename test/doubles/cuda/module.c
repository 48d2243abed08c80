/*
 * The double's modules: reading PTX, and checking a launch.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ptx.h"

#include <ctype.h>
#include <stdio.h>

#define PTX_STRING(_name) #_name,

/* Never freed, so that the use of one from before a reset is seen. */
static CUmodule modules;

/* How many have been loaded */
unsigned cuda_double_modules;

static int ptx_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i] != NULL; ++i) {
        if (strcmp(names[i], name) == 0) {
            return i;
        }
    }

    return -1;
}

static unsigned ptx_slot(CUmodule module, const char *name)
{
    unsigned slot = 0;

    while ((slot < module->slot_count) &&
           (strcmp(module->names[slot], name) != 0)) {
        ++slot;
    }

    if (slot == module->slot_count) {
        DOUBLE_INSIST(++module->slot_count <= PTX_SLOTS);
        snprintf(module->names[slot], PTX_NAME_MAX, "%s", name);
        if (isdigit(name[0])) {
            module->values[slot] = isalpha(name[1]) ?
                                           strtoull(name + 2, NULL, 16) :
                                           strtoull(name, NULL, 10);
        }
    }

    return slot;
}

static int ptx_read_opcode(ptx_step_t *step, char *word)
{
    static const char *const opcodes[]   = {PTX_OPCODES(PTX_STRING) NULL};
    static const char *const modifiers[] = {PTX_MODIFIERS(PTX_STRING) NULL};
    int index = ptx_index(opcodes, strsep(&word, "."));
    char *part;

    step->opcode = index;
    step->bits   = 64;
    while ((index >= 0) && ((part = strsep(&word, ".")) != NULL)) {
        if (strchr("bfsu", part[0]) && isdigit(part[1])) {
            step->kind = part[0];
            step->bits = strtoul(part + 1, NULL, 10);
        } else if ((index = ptx_index(modifiers, part)) >= 0) {
            step->modifiers |= 1u << index;
        }
    }

    return index >= 0;
}

static int ptx_read_step(CUmodule module, char *line)
{
    static const char gaps[] = " ,;[]{}";
    ptx_step_t *step         = &module->steps[module->step_count];
    char *rest, *word = strtok_r(line, gaps, &rest), *plus;

    if (word == NULL) {
        return 1;
    } else if (strchr(word, ':') != NULL) {
        *strchr(word, ':')                     = '\0';
        module->values[ptx_slot(module, word)] = module->step_count;
        return 1;
    } else if (word[0] == '@') {
        step->unless = (word[1] == '!');
        step->guard  = ptx_slot(module, word + 1 + step->unless);
        word         = strtok_r(NULL, gaps, &rest);
    }

    if (!ptx_read_opcode(step, word)) {
        return 0;
    }

    for (unsigned i = 0; (word = strtok_r(NULL, gaps, &rest)) != NULL; ++i) {
        DOUBLE_INSIST(i < PTX_OPERANDS);
        if ((plus = strchr(word, '+')) != NULL) {
            step->displacement = strtoul(plus + 1, NULL, 10);
            *plus              = '\0';
        }
        step->operands[i] = ptx_slot(module, word);
    }

    return ++module->step_count < PTX_STEPS;
}

/* One statement to a line. Declarations are left to the real compiler. */
static int ptx_read(CUmodule module, char *text)
{
    static const char *const first[] = {"1", "%tid.x", "%ntid.x", "%ctaid.x",
                                        "%nctaid.x"};
    char *line, name[PTX_NAME_MAX];

    for (unsigned i = 0; i < PTX_SLOT_PARAMS; ++i) {
        ptx_slot(module, first[i]);
    }

    while ((line = strsep(&text, "\n")) != NULL) {
        if (line[0] != '.') {
            if (!ptx_read_step(module, line)) {
                return 0;
            }
            continue;
        }

        sscanf(line, ".visible .entry %31[a-z_]", module->entry);
        for (; (line = strstr(line, ".param")) != NULL; ++line) {
            if (sscanf(line, ".param .u64 %31[a-z_]", name) != 1) {
                return 0;
            }
            ptx_slot(module, name);
            ++module->param_count;
        }
    }

    return 1;
}

/* As the real driver, it waits for running kernels with its lock held. */
CUresult cuModuleLoadData(CUmodule *module_p, const void *image)
{
    CUmodule module;
    char *text;
    int valid;

    DOUBLE_ENTER();
    DOUBLE_NEED(!double_setting_is("CUDA_DISABLE_PTX_JIT", "1"),
                JIT_COMPILATION_DISABLED);
    double_wait_for_kernel();
    module = calloc(1, sizeof(*module));
    text   = strdup(image);
    valid  = ptx_read(module, text);
    free(text);
    if (!valid) {
        free(module);
        return CUDA_ERROR_INVALID_PTX;
    }

    module->context_id = double_context()->id;
    module->next       = modules;
    *module_p = modules = module;
    ++cuda_double_modules;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    DOUBLE_ENTER();
    DOUBLE_INSIST(module->context_id == double_context()->id);
    module->context_id = 0;
    return CUDA_SUCCESS;
}

CUresult
cuModuleGetFunction(CUfunction *function_p, CUmodule module, const char *name)
{
    DOUBLE_ENTER();
    DOUBLE_INSIST(module->context_id == double_context()->id);
    DOUBLE_NEED(strcmp(name, module->entry) == 0, NOT_FOUND);
    *function_p = (CUfunction)module;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                        unsigned grid_z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **params, void **extra)
{
    CUmodule module = (CUmodule)function;

    DOUBLE_ENTER();
    DOUBLE_INSIST(module->context_id == double_context()->id);
    DOUBLE_VALID((grid_x > 0) && (grid_x <= INT32_MAX) && (block_x > 0) &&
                 (block_x <= 1024) && (params != NULL) && (extra == NULL));
    DOUBLE_INSIST((grid_y == 1) && (grid_z == 1) && (block_y == 1) &&
                  (block_z == 1));
    for (unsigned i = 0; i < module->param_count; ++i) {
        memcpy(&module->values[PTX_SLOT_PARAMS + i], params[i],
               sizeof(uint64_t));
    }

    ptx_run(module, grid_x, block_x, stream);
    return CUDA_SUCCESS;
}
