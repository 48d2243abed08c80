/*
 * vkrdma-info: which routes work between this node's GPUs and RDMA NICs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "survey.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char info_usage[] =
        "Usage: vkrdma-info [--json] [--verify]\n"
        "\n"
        "Lists the GPUs and RDMA NICs, the routes that work between them, and\n"
        "why each other route does not.\n"
        "\n"
        "  --json     print JSON\n"
        "  --verify   have each NIC copy GPU memory by each route, and "
        "compare\n"
        "  --help     print this text\n"
        "  --version  print the version\n";

/* UCX logs to standard output. Send that away, and keep it for the report. */
static FILE *info_take_stdout(void)
{
    int fd    = dup(STDOUT_FILENO);
    FILE *out = (fd < 0) ? NULL : fdopen(fd, "w");

    if ((out == NULL) || (dup2(STDERR_FILENO, STDOUT_FILENO) < 0)) {
        err(EXIT_FAILURE, "cannot use standard output");
    }

    return out;
}

int main(int argc, char **argv)
{
    void (*print)(FILE *, const info_survey_t *) = info_print_text;
    static info_survey_t survey;
    FILE *out;
    int i;

    for (i = 1; i < argc; ++i) {
        if (!strcmp(argv[i], "--json")) {
            print = info_print_json;
        } else if (!strcmp(argv[i], "--verify")) {
            survey.verify = 1;
        } else if (!strcmp(argv[i], "--version")) {
            printf("vkrdma-info %s\n", vkrdma_version());
            return EXIT_SUCCESS;
        } else if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
            fputs(info_usage, stdout);
            return EXIT_SUCCESS;
        } else {
            errx(2, "unknown argument '%s'; see --help", argv[i]);
        }
    }

    out = info_take_stdout();
    if (info_survey(&survey) != UCS_OK) {
        return EXIT_FAILURE;
    }

    print(out, &survey);
    if (fclose(out) != 0) {
        err(EXIT_FAILURE, "cannot write the report");
    }

    if (survey.verify && ((survey.passed == 0) || (survey.failed > 0))) {
        return EXIT_FAILURE;
    }

    return survey.bad_device ? EXIT_FAILURE : EXIT_SUCCESS;
}
