/*
 * The life of an end of a link, and how it tells vkrdma-info of a failure.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "end.h"

#include "base/config.h"

#include <ucs/sys/string.h>

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Room for the guard bytes, and enough to stand out in the driver's totals. */
#define INFO_BUFFER_EXTRA (3 * INFO_RUN_SIZE)
#define INFO_BUFFER_MIN   (8 * UCS_MBYTE)

const char info_cure_driver[] =
        "No NIC is involved, so look at the GPU: check that it has free memory "
        "and that its driver runs other programs, and read the kernel's log. "
        "UCX_VK_RDMA_DEVICE chooses another GPU.";

info_record_t *info_record;


void info_step(const char *cure, size_t length, const char *format, ...)
{
    info_step_t *step = &info_record->step;
    va_list ap;

    va_start(ap, format);
    vsnprintf(step->action, sizeof(step->action), format, ap);
    va_end(ap);

    ucs_strncpy_safe(step->cure, cure, sizeof(step->cure));
    step->length = length;
    ++info_record->step_count;
}

/* Exit handlers could hang on whatever has failed. */
void info_give_up(const char *call, const char *result)
{
    info_record_fail(info_record, "%s failed (%s)", call, result);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

void info_require(ucs_status_t status, const char *call)
{
    if (status != UCS_OK) {
        info_give_up(call, ucs_status_string(status));
    }
}

void *info_host_alloc(size_t size)
{
    void *address;
    int error = posix_memalign(&address, getpagesize(), size);

    if (error != 0) {
        info_give_up("posix_memalign", strerror(error));
    }

    return address;
}

static ucs_log_func_rc_t
info_keep_first_error(const char *file, unsigned line, const char *function,
                      ucs_log_level_t level,
                      const ucs_log_component_config_t *component,
                      const char *format, va_list ap)
{
    static atomic_flag is_kept = ATOMIC_FLAG_INIT;
    char *text                 = info_record->first_error;

    if ((level <= UCS_LOG_LEVEL_ERROR) && !atomic_flag_test_and_set(&is_kept)) {
        vsnprintf(text, sizeof(info_record->first_error), format, ap);
        text[strcspn(text, "\n")] = '\0';
    }

    return UCS_LOG_FUNC_RC_CONTINUE;
}

static void info_find_record(void)
{
    struct stat file;

    if ((fstat(STDIN_FILENO, &file) != 0) ||
        (file.st_size != sizeof(*info_record))) {
        errx(2, INFO_END_OPTION " is for vkrdma-info's own use; see --help");
    }

    info_record = mmap(NULL, sizeof(*info_record), PROT_READ | PROT_WRITE,
                       MAP_SHARED, STDIN_FILENO, 0);
    if (info_record == MAP_FAILED) {
        err(EXIT_FAILURE, "cannot map the record of a link");
    }
}

static void info_open_gpu(info_memory_t *gpu)
{
    info_step(info_cure_driver, gpu->size, "allocating GPU memory");
    if (info_record->order.kind == VKRDMA_KIND_VULKAN) {
        info_vulkan_open(gpu);
    } else {
        info_cuda_open(gpu);
    }

    info_record->result.has_shader = (gpu->paint != NULL);
}

/* The other end may still need UCP's answers. */
static void info_complete(info_phase_t phase)
{
    info_record->completed = phase;
    while (info_record->released < phase) {
        info_ucp_poll();
    }
}

int info_end_main(void)
{
    info_memory_t host = {0}, gpu = {0};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    info_find_record();
    setlinebuf(stdout);
    ucs_log_push_handler(info_keep_first_error);

    /* The buffer must exist to tell why it is staged */
    info_require(vkrdma_config_load(), "reading the settings");
    vkrdma_config.strict = 0;

    info_ucp_open();
    host.size = vkrdma_align_up(info_record->order.max_size, INFO_RUN_SIZE) +
                INFO_BUFFER_EXTRA;
    host.address = host.staging = info_host_alloc(host.size);
    gpu.size                    = ucs_max(host.size, INFO_BUFFER_MIN);
    info_open_gpu(&gpu);
    info_complete(INFO_PHASE_OPEN);

    info_ucp_connect();
    info_trials_run(&host, &gpu);
    info_complete(INFO_PHASE_TRANSFER);

    info_step(info_cure_driver, gpu.size, "closing UCX and the GPU");
    info_ucp_unmap(&host);
    info_ucp_unmap(&gpu);
    info_ucp_close();
    gpu.close();
    free(host.address);
    return EXIT_SUCCESS;
}
