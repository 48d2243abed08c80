/*
 * Linked into a test, it stands before every call of calls.def and
 * collectives.def, and lists those
 * that run on GPU memory in the file spy.PID. Such a call has a buffer there;
 * or it takes no buffer, and has or makes a request, window or datatype that is
 * used with one. It serves one thread.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include "mpi/hooks.h"

#include <ucs/datastruct/khash.h>
#include <ucs/sys/preprocessor.h>

#include <stdio.h>
#include <unistd.h>

typedef enum {
    ARGUMENT_OTHER,
    ARGUMENT_BUFFER,
    ARGUMENT_HANDLE,
    ARGUMENT_HANDLE_P
} argument_kind_t;

typedef struct {
    const char *name; /* NULL after the last */
    argument_kind_t kind;
    const void *value_p;
} argument_t;

typedef struct {
    const char *maker; /* The call that made it, if that took no buffer */
    int on_gpu;
} handle_t;

KHASH_MAP_INIT_INT64(handles, handle_t)
KHASH_SET_INIT_STR(lines)

static khash_t(handles) handles;
static khash_t(lines) reported;

static void report(const char *line)
{
    char path[32];
    FILE *file;
    int result;

    kh_put(lines, &reported, line, &result);
    if (result != UCS_KH_PUT_KEY_PRESENT) {
        snprintf(path, sizeof(path), "spy.%d", getpid());
        file = fopen(path, "ae");
        job_require(file != NULL);
        fprintf(file, "%s\n", line);
        fclose(file);
    }
}

static handle_t *handle_of(const void *value)
{
    int result;
    khiter_t iter = kh_put(handles, &handles, (uintptr_t)value, &result);

    job_require(result != UCS_KH_PUT_FAILED);
    if (result != UCS_KH_PUT_KEY_PRESENT) {
        kh_value(&handles, iter) = (handle_t){NULL, 0};
    }
    return &kh_value(&handles, iter);
}

static void *pointer_of(const argument_t *argument)
{
    return *(void *const *)argument->value_p;
}

static int is_on_gpu(const void *address)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};

    return (address != NULL) && (vkrdma_query(address, &attr) == UCS_OK) &&
           (attr.kind != VKRDMA_KIND_HOST);
}

/* 1 if a buffer is on the GPU, 0 if none is, and -1 if the call takes none. */
static int buffers_on_gpu(const argument_t *arguments)
{
    int on_gpu = -1;

    for (const argument_t *a = arguments; a->name != NULL; a++) {
        if ((a->kind == ARGUMENT_BUFFER) && strcmp(a->name, "base_p")) {
            on_gpu = (on_gpu > 0) || is_on_gpu(pointer_of(a));
        }
    }
    return on_gpu;
}

/* An array of requests follows its count. */
static int handles_on_gpu(const argument_t *arguments)
{
    int on_gpu = 0, count;
    void **values;

    for (const argument_t *a = arguments; a->name != NULL; a++) {
        if (a->kind == ARGUMENT_HANDLE) {
            on_gpu |= handle_of(pointer_of(a))->on_gpu;
        } else if (a->kind == ARGUMENT_HANDLE_P) {
            count  = strcmp(a->name, "requests") ? 1 :
                                                   *(const int *)a[-1].value_p;
            values = pointer_of(a);
            for (int i = 0; i < count; i++) {
                on_gpu |= handle_of(values[i])->on_gpu;
            }
        }
    }
    return on_gpu;
}

/* Whether the handle behind a pointer is a call's result, not its input. */
static int makes_handle(const char *name, int buffers)
{
    return (buffers >= 0) || (strstr(name, "Win_allocate") != NULL) ||
           !strcmp(name, "MPI_Win_create_dynamic") ||
           !strcmp(name, "MPI_Type_commit");
}

static void
note_handles(const char *name, int buffers, const argument_t *arguments)
{
    handle_t *handle;

    for (const argument_t *a = arguments; a->name != NULL; a++) {
        if ((a->kind == ARGUMENT_HANDLE) && (buffers > 0)) {
            handle         = handle_of(pointer_of(a));
            handle->on_gpu = 1;
            if (handle->maker != NULL) {
                report(handle->maker);
            }
        } else if ((a->kind == ARGUMENT_HANDLE_P) &&
                   makes_handle(name, buffers)) {
            *handle_of(*(void **)pointer_of(
                    a)) = (handle_t){(buffers < 0) ? name : NULL, buffers > 0};
        }
    }
}

/* clang-format off */
#define ARGUMENT(_unused, _name) \
    {#_name, \
     _Generic((_name), \
              void *: ARGUMENT_BUFFER, const void *: ARGUMENT_BUFFER, \
              MPI_Request: ARGUMENT_HANDLE, MPI_Request *: ARGUMENT_HANDLE_P, \
              MPI_Win: ARGUMENT_HANDLE, MPI_Win *: ARGUMENT_HANDLE_P, \
              MPI_Datatype: ARGUMENT_HANDLE, MPI_Datatype *: ARGUMENT_HANDLE_P, \
              default: ARGUMENT_OTHER), \
     &(_name)},
/* clang-format on */

#define ARGUMENTS(...) UCS_PP_FOREACH(ARGUMENT, , __VA_ARGS__)

#define VKRDMA_MPI_CALL(_name, _form, _object, _target, _params, _args, ...) \
    int MPI_##_name _params \
    { \
        const argument_t arguments[] = {ARGUMENTS _args{NULL}}; \
        int buffers                  = buffers_on_gpu(arguments); \
        int on_gpu                   = (buffers >= 0) ? \
                                               buffers : \
                                               (!makes_handle("MPI_" #_name, buffers) && \
                              handles_on_gpu(arguments)); \
        int result                   = PMPI_##_name _args; \
\
        if (result == MPI_SUCCESS) { \
            note_handles("MPI_" #_name, buffers, arguments); \
        } \
        if (on_gpu) { \
            report((result == MPI_SUCCESS) ? "MPI_" #_name : \
                                             "refused MPI_" #_name); \
        } \
        return result; \
    }
#include "calls.inc"

#define LIST(...) __VA_ARGS__
#define SPY(_name, _params, _args) \
    VKRDMA_MPI_CALL(_name, , , , _params, _args, )

#define VKRDMA_COLL(_Name, _Iname, _name, _params, _args, ...) \
    SPY(_Name, _params, _args) \
    SPY(_Iname, (LIST _params, MPI_Request * request), (LIST _args, request)) \
    SPY(_Name##_init, (LIST _params, MPI_Info info, MPI_Request * request), \
        (LIST _args, info, request))
#include "collectives.inc"

SPY(Reduce_local,
    (const void *in, void *inout, int count, MPI_Datatype type, MPI_Op op),
    (in, inout, count, type, op))
