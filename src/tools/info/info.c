/*
 * vkrdma-info: which routes work between this node's GPUs and RDMA NICs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "print.h"

#include <ucs/sys/string.h>

#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INFO_EXIT_USAGE      2
#define INFO_TIMEOUT_DEFAULT 60
#define INFO_TIMEOUT_MAX     86400

static const char info_usage[] =
        "Usage: vkrdma-info [--json] [--verify [OPTION...]]\n"
        "       mpirun -n 2 vkrdma-info [--json] --verify [OPTION...]\n"
        "\n"
        "Lists the GPUs and RDMA NICs, the routes that work between them, and\n"
        "why each other route does not.\n"
        "\n"
        "  --json             print JSON\n"
        "  --verify           move GPU memory through each NIC as a program\n"
        "                     would, and compare every byte; under mpirun,\n"
        "                     between the two ranks\n"
        "  --device=NAME      verify only this network device, such as "
        "mlx5_0:1\n"
        "  --max-size=SIZE    stop at this size, from 256K to 64M (the "
        "default)\n"
        "  --timeout=SECONDS  take a longer step for a hang (default: 60)\n"
        "  --help             print this text\n"
        "  --version          print the version\n";

static const info_printer_t *info_printer = &info_text_printer;
static info_survey_t info_node            = {.timeout = INFO_TIMEOUT_DEFAULT};
static info_verify_t info_links           = {.max_size = INFO_SIZE_MAX};


static size_t info_parse_size(const char *text)
{
    size_t size;

    if ((ucs_str_to_memunits(text, &size) != UCS_OK) ||
        (size < INFO_ZERO_COPY_MIN) || (size > INFO_SIZE_MAX)) {
        errx(INFO_EXIT_USAGE,
             "--max-size=%s: give a size from 256K, which is the least that "
             "shows the route, to 64M",
             text);
    }

    return size;
}

static unsigned info_parse_timeout(const char *text)
{
    char *end;
    long seconds = strtol(text, &end, 10);

    if ((*end != '\0') || (seconds < 1) || (seconds > INFO_TIMEOUT_MAX)) {
        errx(INFO_EXIT_USAGE, "--timeout=%s: give whole seconds, from 1 to %d",
             text, INFO_TIMEOUT_MAX);
    }

    return seconds;
}

static const char *info_parse_device(const char *text)
{
    if ((*text == '\0') || (strlen(text) >= INFO_NAME_MAX) ||
        (strpbrk(text, ",^") != NULL) || (strcmp(text, "all") == 0)) {
        errx(INFO_EXIT_USAGE,
             "--device=%s: name one device, such as mlx5_0:1; "
             "UCX_NET_DEVICES takes a list",
             text);
    }

    return text;
}

static void info_parse(int argc, char **argv)
{
    static const struct option options[] = {
            {"json", no_argument, NULL, 'j'},
            {"verify", no_argument, NULL, 'v'},
            {"device", required_argument, NULL, 'd'},
            {"max-size", required_argument, NULL, 's'},
            {"timeout", required_argument, NULL, 't'},
            {"help", no_argument, NULL, 'h'},
            {"version", no_argument, NULL, 'V'},
            {NULL}};
    const char *needs_verify = NULL;
    int option, index;

    while ((option = getopt_long(argc, argv, "h", options, &index)) != -1) {
        switch (option) {
        case 'j':
            info_printer = &info_json_printer;
            continue;
        case 'v':
            info_node.verify = 1;
            continue;
        case 'd':
            info_links.device = info_parse_device(optarg);
            break;
        case 's':
            info_links.max_size = info_parse_size(optarg);
            break;
        case 't':
            info_node.timeout = info_parse_timeout(optarg);
            break;
        case 'h':
            fputs(info_usage, stdout);
            exit(EXIT_SUCCESS);
        case 'V':
            printf("vkrdma-info %s\n", vkrdma_version());
            exit(EXIT_SUCCESS);
        default:
            errx(INFO_EXIT_USAGE, "see --help");
        }

        needs_verify = options[index].name;
    }

    if (optind < argc) {
        errx(INFO_EXIT_USAGE, "unknown argument '%s'; see --help",
             argv[optind]);
    } else if ((needs_verify != NULL) && !info_node.verify) {
        errx(INFO_EXIT_USAGE, "--%s needs --verify", needs_verify);
    }
}

/* UCX logs to standard output. Send that away, and keep it for the report. */
static FILE *info_take_stdout(void)
{
    int fd    = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    FILE *out = (fd < 0) ? NULL : fdopen(fd, "w");

    if ((out == NULL) || (dup2(STDERR_FILENO, STDOUT_FILENO) < 0)) {
        err(EXIT_FAILURE, "cannot use standard output");
    }

    return out;
}

/* The first rank reports for both. */
static void info_print_job(FILE *out, const info_job_t *job)
{
    char *own, *peer;
    size_t size;
    FILE *text = open_memstream(&own, &size);

    if (text != NULL) {
        info_printer->peer(text, &info_node);
    }

    if ((text == NULL) || (fclose(text) != 0)) {
        err(EXIT_FAILURE, "cannot describe this node");
    }

    peer = info_job_swap_text(job, own);
    if (job->rank == 0) {
        info_printer->report(out, &info_node, peer, &info_links);
    }

    free(peer);
    free(own);
}

int main(int argc, char **argv)
{
    FILE *out;

    if ((argc == 2) && (strcmp(argv[1], INFO_END_OPTION) == 0)) {
        return info_end_main();
    }

    info_parse(argc, argv);
    out = info_take_stdout();
    if (info_node.verify) {
        info_links.job = info_job_join(info_node.timeout);
    }

    if (info_survey(&info_node) != UCS_OK) {
        return EXIT_FAILURE;
    }

    if (info_node.verify) {
        info_verify(&info_links, &info_node);
    }

    if (info_links.job != NULL) {
        info_print_job(out, info_links.job);
    } else {
        info_printer->report(out, &info_node, NULL,
                             info_node.verify ? &info_links : NULL);
    }

    if (fclose(out) != 0) {
        err(EXIT_FAILURE, "cannot write the report");
    }

    if (info_links.job != NULL) {
        info_links.job->finish();
    }

    if (info_node.verify && (info_links.verdict != INFO_VERDICT_PASSED)) {
        return EXIT_FAILURE;
    }

    return info_node.bad_device ? EXIT_FAILURE : EXIT_SUCCESS;
}
