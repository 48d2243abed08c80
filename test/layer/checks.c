/*
 * Listening to the library's errors, and reading its counters.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "checks.h"

#include <ucs/debug/log_def.h>

#include <stdio.h>
#include <string.h>

static char check_message[512];
static unsigned check_message_count;

static ucs_log_func_rc_t check_note(const char *file, unsigned line,
                                    const char *function, ucs_log_level_t level,
                                    const ucs_log_component_config_t *config,
                                    const char *format, va_list ap)
{
    if (level > UCS_LOG_LEVEL_WARN) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(check_message, sizeof(check_message), format, ap);
    ++check_message_count;
    return UCS_LOG_FUNC_RC_STOP;
}

void check_listen(void)
{
    check_message[0]    = '\0';
    check_message_count = 0;
    ucs_log_push_handler(check_note);
}

void check_heard(const char *call, ucs_status_t status, ucs_status_t expected,
                 const char *text)
{
    ucs_log_pop_handler();
    if ((status != expected) || (check_message_count != 1) ||
        (strstr(check_message, text) == NULL)) {
        job_fail("%s gave \"%s\" and %u messages, the last \"%s\"", call,
                 ucs_status_string(status), check_message_count, check_message);
    }
}

check_counters_t check_counters(void)
{
    check_counters_t counters;

    counters.peer   = job_counter(VKRDMA_COUNTER_PEER);
    counters.staged = job_counter(VKRDMA_COUNTER_STAGED);
    return counters;
}

void check_route(check_counters_t before, size_t length)
{
    const check_counters_t now = check_counters();
    const uint64_t peer        = now.peer - before.peer;
    const uint64_t staged      = now.staged - before.staged;
    int is_right               = (peer == length) && (staged == 0);

    if (job_option("--nic")) {
        is_right = (job_counter(VKRDMA_COUNTER_VULKAN_DMABUF) >= length) &&
                   (peer == 0) && (staged == 0);
    } else if (job_option("--staged")) {
        is_right = (peer == 0) && (staged >= length);
    }

    if (!is_right) {
        job_fail("of %zu bytes, %zu went between peers and %zu were staged",
                 length, (size_t)peer, (size_t)staged);
    }
}
