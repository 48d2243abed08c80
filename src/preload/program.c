/*
 * Finding the file of a program that is about to be started.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "program.h"

#include "env.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns "path" if it can be run, and frees it otherwise. */
static char *program_keep(char *path)
{
    struct stat file;

    if ((stat(path, &file) == 0) && S_ISREG(file.st_mode) &&
        (access(path, X_OK) == 0)) {
        return path;
    }

    free(path);
    return NULL;
}

static char *program_search(const char *name)
{
    const char *dir = env_get("PATH", "/bin:/usr/bin");
    char *path;
    int length;

    do {
        length = (int)strcspn(dir, ":");
        path   = program_keep(env_format("%s%.*s/%s", (length == 0) ? "." : "",
                                         length, dir, name));
        dir += length;
    } while ((path == NULL) && (*dir++ != '\0'));

    return path;
}

char *program_find(const char *name, const char *workdir)
{
    char *path = NULL;

    if (strchr(name, '/') == NULL) {
        path = program_search(name);
    } else if ((name[0] == '/') || (workdir == NULL)) {
        return program_keep(env_format("%s", name));
    }

    return ((path == NULL) && (workdir != NULL)) ?
                   program_keep(env_format("%s/%s", workdir, name)) :
                   path;
}
