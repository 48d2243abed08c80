/*
 * guarded SIGNAL: prints what vkrdma-info's guard makes of two calls, each of
 * which raises that signal; 0 is none, and -1 is a hang.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "tools/info/guard.c" /* NOLINT(bugprone-suspicious-include) */

#include <stdio.h>
#include <stdlib.h>

static const char *misbehave(void *arg)
{
    int signal_number = (int)strtol(arg, NULL, 10);

    if (signal_number < 0) {
        pause();
    }

    raise(signal_number);
    return "it returned";
}

int main(int argc, char **argv)
{
    unsigned timeout = (argv[1][0] == '-') ? 1 : 600;

    printf("%s; ", info_guard(misbehave, argv[1], timeout));
    printf("%s\n", info_guard(misbehave, argv[1], timeout));
    return 0;
}
