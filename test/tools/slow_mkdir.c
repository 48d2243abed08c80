/*
 * A preloaded library that delays mkdir() by 20 ms, which widens a race for it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int mkdir(const char *path, mode_t mode)
{
    usleep(20000);
    return mkdirat(AT_FDCWD, path, mode);
}
