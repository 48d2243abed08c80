/*
 * The command line of vkrdma-bench.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"

#include <ucs/config/types.h>
#include <ucs/sys/string.h>

#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPTIONS_EXIT_USAGE 2
#define OPTIONS_SIZE_MAX   (2048 * MIB)

static const char options_usage[] =
        "Usage: vkrdma-bench [OPTION...]\n"
        "\n"
        "Measures transfers between two processes on this node, and MPI's\n"
        "calls, with vk_rdma and with its rivals. A LIST holds names or\n"
        "shell patterns, parted by commas; each is 'all' by default.\n"
        "\n"
        "  -b, --benchmarks=LIST  latency, bandwidth, rate, latency-busy,\n"
        "                         first-use, registration, startup, "
        "footprint,\n"
        "                         allreduce, iallreduce, alltoall, allgather, "
        "bcast,\n"
        "                         send, vector-8, vector-256, vector-4k, tcp\n"
        "  -m, --memories=LIST    host, vulkan, cuda-malloc, cuda-vmm,\n"
        "                         cuda-vmm-private, cuda-pool, cuda-managed,\n"
        "                         cuda-pool-shared, cuda-pinned, "
        "cuda-external;\n"
        "                         NAME+host is NAME against a host buffer\n"
        "  -c, --contenders=LIST  vk_rdma, staged, stock, ucc, floor\n"
        "  -n, --ranks=N          ranks of MPI's calls (default 2)\n"
        "  -s, --sizes=SIZES      such as 8,4K,1M:64M; a range doubles\n"
        "  -t, --time=SECONDS     time for each point (default 0.02)\n"
        "  -o, --csv=FILE         write the results there too\n"
        "  -q, --quick            a short table for Vulkan memory\n"
        "      --gpus=A,B         GPUs of even and odd ranks (default: one)\n"
        "      --timeout=SECONDS  give up on a silent worker (default 30)\n"
        "  -h, --help             print this text\n"
        "      --version          print the version\n";

static uint64_t options_names(const char *list, const char *what,
                              const char *const *names, unsigned count)
{
    uint64_t all = 0, matched;
    char pattern[BENCH_NAME_MAX];
    size_t length;
    unsigned i;

    do {
        length = strcspn(list, ",");
        snprintf(pattern, sizeof(pattern), "%.*s", (int)length, list);
        for (matched = 0, i = 0; i < count; ++i) {
            if ((names[i] != NULL) && ((strcmp(pattern, "all") == 0) ||
                                       (fnmatch(pattern, names[i], 0) == 0))) {
                matched |= BENCH_BIT(i);
            }
        }
        if (matched == 0) {
            errx(OPTIONS_EXIT_USAGE, "no %s is named '%s': --help lists them",
                 what, pattern);
        }
        all |= matched;
        list += length;
    } while (*list++ != '\0');

    return all;
}

/* Read a size at *text_p, and move past it. */
static size_t options_size(const char **text_p)
{
    int length = (int)strcspn(*text_p, ",:");
    char word[BENCH_NAME_MAX];
    size_t size;

    snprintf(word, sizeof(word), "%.*s", length, *text_p);
    if ((strspn(word, "0123456789") > 10) ||
        (ucs_str_to_memunits(word, &size) != UCS_OK) || (size == 0) ||
        (size > OPTIONS_SIZE_MAX)) {
        errx(OPTIONS_EXIT_USAGE,
             "'%s' is not a size from 1 to 2G: write one like 8, 4K or 64M",
             word);
    }

    *text_p += length;
    return size;
}

static void options_add_size(options_t *options, size_t size)
{
    unsigned i = 0;

    while ((i < options->size_count) && (options->sizes[i] < size)) {
        ++i;
    }

    if ((i < options->size_count) && (options->sizes[i] == size)) {
        return;
    }

    if (options->size_count == OPTIONS_SIZES_MAX) {
        errx(OPTIONS_EXIT_USAGE, "give at most %d sizes", OPTIONS_SIZES_MAX);
    }

    memmove(&options->sizes[i + 1], &options->sizes[i],
            (options->size_count++ - i) * sizeof(size));
    options->sizes[i] = size;
}

static void options_sizes(options_t *options, const char *list)
{
    const char *text = list;
    size_t size, last;

    options->size_count = 0;
    do {
        size = last = options_size(&text);
        if (*text == ':') {
            ++text;
            last = options_size(&text);
        }
        if ((last < size) || (*text == ':')) {
            errx(OPTIONS_EXIT_USAGE, "in '%s', write a range as SMALL:LARGE",
                 list);
        }
        for (; size <= last; size *= 2) {
            options_add_size(options, size);
        }
    } while (*text++ != '\0');
}

static double options_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);

    if ((*end != '\0') || !((seconds > 0) && (seconds <= 3600))) {
        errx(OPTIONS_EXIT_USAGE,
             "'%s' is not a number of seconds above 0 and up to 3600", text);
    }

    return seconds;
}

static unsigned options_ranks(const char *text)
{
    char *end;
    long ranks = strtol(text, &end, 10);

    if ((*end != '\0') || (ranks < 1) || (ranks > BENCH_RANKS_MAX)) {
        errx(OPTIONS_EXIT_USAGE, "'%s' is not a number of ranks from 1 to %d",
             text, BENCH_RANKS_MAX);
    }

    return (unsigned)ranks;
}

static void options_gpus(options_t *options, const char *text)
{
    const char *next = text;
    char *end;
    long gpu;
    int rank;

    for (rank = 0; rank < 2; ++rank, next = end + 1) {
        gpu = strtol(next, &end, 10);
        if ((end == next) || (*end != ","[rank]) || (gpu < 0) || (gpu > 255)) {
            errx(OPTIONS_EXIT_USAGE,
                 "'%s' is not two GPU indices: write them like 0,1", text);
        }
        options->gpus[rank] = (int)gpu;
    }
}

static void options_set(options_t *options, int option, const char *value)
{
    switch (option) {
    case 'b':
        options->benchmarks = options_names(value, "benchmark", bench_names,
                                            BENCH_LAST);
        break;
    case 'm':
        options->memories = options_names(value, "memory", memory_names,
                                          MEMORY_LAST);
        break;
    case 'c':
        options->contenders = options_names(value, "contender", contender_names,
                                            CONTENDER_LAST);
        break;
    case 'n':
        options->ranks = options_ranks(value);
        break;
    case 's':
        options_sizes(options, value);
        options->sizes_given = 1;
        break;
    case 't':
        options->seconds = options_seconds(value);
        break;
    case 'T':
        options->timeout = options_seconds(value);
        break;
    case 'g':
        options_gpus(options, value);
        break;
    case 'o':
        options->csv = value;
        break;
    case 'q':
        options->quick = 1;
        break;
    case 'h':
        fputs(options_usage, stdout);
        exit(EXIT_SUCCESS);
    case 'V':
        puts("vkrdma-bench " PACKAGE_VERSION);
        exit(EXIT_SUCCESS);
    default:
        errx(OPTIONS_EXIT_USAGE, "see 'vkrdma-bench --help'");
    }
}

/* Choose what the user has not, wherever --quick stands among the options. */
static void options_complete(options_t *options)
{
    int quick = options->quick;

    if (options->benchmarks == 0) {
        options_set(options, 'b', quick ? "latency,bandwidth" : "all");
    }
    if (options->memories == 0) {
        options_set(options, 'm', quick ? "vulkan" : "all");
    }
    if (options->contenders == 0) {
        options_set(options, 'c', quick ? "vk_rdma,staged" : "all");
    }
    if (!options->sizes_given) {
        options_sizes(options, quick ? "8,4K,64K,1M,16M" : "8:256M");
    }
}

void options_parse(int argc, char **argv, options_t *options)
{
    static const struct option names[] = {
            {"benchmarks", required_argument, NULL, 'b'},
            {"memories", required_argument, NULL, 'm'},
            {"contenders", required_argument, NULL, 'c'},
            {"ranks", required_argument, NULL, 'n'},
            {"sizes", required_argument, NULL, 's'},
            {"time", required_argument, NULL, 't'},
            {"timeout", required_argument, NULL, 'T'},
            {"gpus", required_argument, NULL, 'g'},
            {"csv", required_argument, NULL, 'o'},
            {"quick", no_argument, NULL, 'q'},
            {"help", no_argument, NULL, 'h'},
            {"version", no_argument, NULL, 'V'},
            {NULL}};
    int option;

    *options = (options_t){.seconds = 0.02,
                           .timeout = 30,
                           .gpus    = {-1, -1},
                           .ranks   = 2};
    while ((option = getopt_long(argc, argv, "b:m:c:n:s:t:o:qh", names,
                                 NULL)) != -1) {
        options_set(options, option, optarg);
    }

    if (optind < argc) {
        errx(OPTIONS_EXIT_USAGE,
             "'%s' is not an option: see 'vkrdma-bench --help'", argv[optind]);
    }

    options_complete(options);
}
