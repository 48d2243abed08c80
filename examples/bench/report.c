/*
 * Keeps the results, and writes them as CSV and as tables.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    bench_point_t point;
    bench_result_t result;
} report_row_t;

static struct {
    const char *path;
    FILE *csv;
    report_row_t *rows;
    size_t count;
} report;

const char *report_size(size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    static char text[32];
    size_t unit = 0;

    for (; (bytes > 0) && (bytes % KIB == 0) && (unit < 3); bytes /= KIB) {
        ++unit;
    }

    snprintf(text, sizeof(text), "%zu %s", bytes, units[unit]);
    return text;
}

void report_open(const char *csv)
{
    if (csv == NULL) {
        return;
    }

    report.path = csv;
    report.csv  = fopen(csv, "ae");
    if (report.csv == NULL) {
        err(EXIT_FAILURE, "cannot create %s", csv);
    }
}

static void report_write_head(void)
{
    /* A pipe or a device cannot be truncated, and need not be */
    if ((ftruncate(fileno(report.csv), 0) != 0) && (errno != EINVAL)) {
        err(EXIT_FAILURE, "cannot write %s", report.path);
    }

    fputs("benchmark,memory,contender,bytes,median,unit,p10,p90,samples,route,"
          "device,ranks\n",
          report.csv);
}

/* Each row is written at once, so that an interrupted run loses nothing. */
static void
report_write(const bench_point_t *point, const bench_result_t *result)
{
    const char *p;

    if (report.count == 1) {
        report_write_head();
    }

    fprintf(report.csv, "%s,%s,%s,%zu,%.6g,%s,%.6g,%.6g,%u,%s,\"",
            bench_names[point->benchmark], memory_names[point->memory],
            contender_names[point->contender], point->bytes, result->median,
            bench_units[point->benchmark], result->low, result->high,
            result->samples, result->note);
    for (p = result->device; *p != '\0'; ++p) {
        fprintf(report.csv, (*p == '"') ? "\"%c" : "%c", *p);
    }

    fprintf(report.csv, "\",%u\n", point->ranks);
    if (fflush(report.csv) != 0) {
        err(EXIT_FAILURE, "cannot write %s", report.path);
    }
}

void report_add(const bench_point_t *point, const bench_result_t *result)
{
    report_row_t *rows = reallocarray(report.rows, report.count + 1,
                                      sizeof(*rows));

    if (rows == NULL) {
        errx(EXIT_FAILURE, "out of memory");
    }

    report.rows                 = rows;
    report.rows[report.count++] = (report_row_t){*point, *result};
    if (report.csv != NULL) {
        report_write(point, result);
    }
}

double report_median(benchmark_t benchmark, memory_t memory,
                     contender_t contender, size_t bytes)
{
    const report_row_t *row;
    size_t i;

    for (i = 0; i < report.count; ++i) {
        row = &report.rows[i];
        if ((row->point.benchmark == benchmark) &&
            (row->point.memory == memory) &&
            (row->point.contender == contender) &&
            (row->point.bytes == bytes)) {
            return row->result.median;
        }
    }

    return 0;
}

int report_has_device(const char *prefix)
{
    size_t i;

    for (i = 0; i < report.count; ++i) {
        if (strncmp(report.rows[i].result.device, prefix, strlen(prefix)) ==
            0) {
            return 1;
        }
    }

    return 0;
}

/* Rows with the same number share a table. */
static int report_table_of(const report_row_t *row)
{
    return (int)((row->point.benchmark * MEMORY_LAST) + row->point.memory);
}

static int report_compare(const void *left, const void *right)
{
    const report_row_t *a = left, *b = right;

    if (report_table_of(a) != report_table_of(b)) {
        return report_table_of(a) - report_table_of(b);
    } else if (a->point.bytes != b->point.bytes) {
        return (a->point.bytes > b->point.bytes) ? 1 : -1;
    }

    return (int)a->point.contender - (int)b->point.contender;
}

/* Print the rows of one size on one line; returns the row after them. */
static const report_row_t *
report_line(const report_row_t *row, const report_row_t *end, uint64_t columns)
{
    const char *route = (row->point.contender == CONTENDER_VK_RDMA) ?
                                row->result.note :
                                "";
    size_t bytes      = row->point.bytes;
    const bench_result_t *result;
    contender_t contender;

    printf("%10s", (bytes > 0) ? report_size(bytes) : "");
    for (contender = 0; contender < CONTENDER_LAST; ++contender) {
        if ((row < end) && (row->point.bytes == bytes) &&
            (row->point.contender == contender)) {
            result = &(row++)->result;
            printf(" %10.*f +-%3.0f%%", (result->median < 1) ? 4 : 2,
                   result->median,
                   (result->median > 0) ?
                           50 * (result->high - result->low) / result->median :
                           0);
        } else if (columns & BENCH_BIT(contender)) {
            printf(" %10s%7s", "-", "");
        }
    }

    printf("  %s\n", route);
    return row;
}

/* Print the table that starts at a row; returns the row after it. */
static const report_row_t *report_table(const report_row_t *row)
{
    const report_row_t *end = row;
    uint64_t columns        = 0;
    contender_t contender;

    for (; (end < report.rows + report.count) &&
           (report_table_of(end) == report_table_of(row));
         ++end) {
        columns |= BENCH_BIT(end->point.contender);
    }

    printf("\n%s in %s, %s memory%s%s", bench_names[row->point.benchmark],
           bench_units[row->point.benchmark], memory_names[row->point.memory],
           (*row->result.device != '\0') ? " on " : "", row->result.device);
    if (bench_workers(row->point.benchmark) != WORKERS_PAIR) {
        printf(", %u rank%s", row->point.ranks,
               (row->point.ranks == 1) ? "" : "s");
    }

    printf("\n%10s", "size");
    for (contender = 0; contender < CONTENDER_LAST; ++contender) {
        if (columns & BENCH_BIT(contender)) {
            printf(" %10s%7s", contender_names[contender], "");
        }
    }

    puts((columns & BENCH_BIT(CONTENDER_VK_RDMA)) ? "  route" : "");
    while (row < end) {
        row = report_line(row, end, columns);
    }

    return end;
}

size_t report_close(void)
{
    const report_row_t *row = report.rows;

    if ((report.csv != NULL) && (fclose(report.csv) != 0)) {
        err(EXIT_FAILURE, "cannot write %s", report.path);
    }

    if (report.count > 0) {
        qsort(report.rows, report.count, sizeof(*row), report_compare);
        while (row < report.rows + report.count) {
            row = report_table(row);
        }
    }

    return report.count;
}
