/*
 * What both vkrdma-info and the ends of a link need to fill a record.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "record.h"

#include <ucs/sys/string.h>

#include <stdarg.h>
#include <stdio.h>

const char *const info_op_names[INFO_OP_LAST] = {"send", "put", "get"};

const char info_cure_network[] =
        "No GPU memory is involved, so mend the network or UCX first. Check "
        "that the ports are on one network, that 'ulimit -l' is unlimited, and "
        "that ucx_perftest runs between them. Choose other ports with --device "
        "or UCX_NET_DEVICES.";


void info_record_fail(info_record_t *record, const char *format, ...)
{
    info_result_t *result = &record->result;
    char what[512];
    va_list ap;

    if (result->verdict == INFO_VERDICT_FAILED) {
        return;
    }

    va_start(ap, format);
    vsnprintf(what, sizeof(what), format, ap);
    va_end(ap);

    ucs_snprintf_safe(result->cause, sizeof(result->cause), "While %s, %s.%s%s",
                      record->step.action, what,
                      (record->first_error[0] != '\0') ? " The log says: " : "",
                      record->first_error);
    ucs_strncpy_safe(result->cure, record->step.cure, sizeof(result->cure));
    result->verdict = INFO_VERDICT_FAILED;
}

const char *info_size_name(size_t size)
{
    static const char *const units[] = {"B", "KiB", "MiB"};
    static char name[32];
    unsigned unit;

    for (unit = 0; (unit < 2) && (size > 0) && (size % UCS_KBYTE == 0);
         ++unit) {
        size /= UCS_KBYTE;
    }

    snprintf(name, sizeof(name), "%zu %s", size, units[unit]);
    return name;
}
