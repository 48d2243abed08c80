/*
 * The two forms of vkrdma-info's report.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_PRINT_H_
#define INFO_PRINT_H_

#include "verify.h"

typedef struct info_printer {
    /* One node, for the other rank to put in its report. */
    void (*peer)(FILE *out, const info_survey_t *survey);

    /* "peer" is the output of the above, or NULL; so is "verify" without
     * --verify. */
    void (*report)(FILE *out, const info_survey_t *survey, const char *peer,
                   const info_verify_t *verify);
} info_printer_t;

extern const info_printer_t info_text_printer, info_json_printer;

#endif
