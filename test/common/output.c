/*
 * A node prints into a file in memory, which it and the conductor both search.
 * A line that has been dealt with is overwritten with newlines.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEST_ALARMING \
    "UCX +(FATAL|ERROR|WARN)|Validation (Error|Warning)|Sanitizer|" \
    "runtime error:"

/* Count and erase the lines that match; with "show", print and erase all. */
static unsigned
test_output_scan(const test_node_t *node, const char *pattern, int show)
{
    int fd         = (node == NULL) ? STDOUT_FILENO : node->output;
    unsigned count = 0;
    char *text, *line, *end;
    struct stat file;
    regex_t regex;
    int matches;

    test_check(fstat(fd, &file) == 0);
    if (file.st_size == 0) {
        return 0;
    }

    text = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    test_check(text != MAP_FAILED);
    test_check(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB) == 0);

    for (line = text;
         (end = memchr(line, '\n', text + file.st_size - line)) != NULL;
         line = end + 1) {
        if (end == line) {
            continue;
        }

        *end    = '\0';
        matches = (regexec(&regex, line, 0, NULL, 0) == 0);
        if (show && (node != NULL)) {
            fprintf(stderr, "%s: %s\n", node->name, line);
        }

        *end = '\n';
        count += matches;
        if (matches || show) {
            memset(line, '\n', end - line);
        }
    }

    regfree(&regex);
    munmap(text, file.st_size);
    return count;
}

unsigned test_claim_output(test_node_t *node, const char *pattern)
{
    test_check((node == NULL) || (test_nodes[node->index] == node));
    return test_output_scan(node, pattern, 0);
}

void test_expect_output_at(const char *file, int line, test_node_t *node,
                           const char *pattern)
{
    unsigned count = test_claim_output(node, pattern);

    if (count != 1) {
        test_fail_at(file, line, "%u lines, not 1, match \"%s\"", count,
                     pattern);
    }
}

unsigned test_output_drain(test_node_t *node)
{
    return test_output_scan(node, TEST_ALARMING, 1);
}

void test_expect_quiet(test_node_t *node)
{
    unsigned count = test_output_drain(node);

    if (count > 0) {
        test_fail("%s printed %u unexpected errors or warnings", node->name,
                  count);
    }
}
