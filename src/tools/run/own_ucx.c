/*
 * Keeping a program on the UCX that it, or its MPI, was built with.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "own_ucx.h"

#include "preload/env.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

/* The file that execvp() would run, or NULL. */
static char *own_ucx_find_program(const char *program)
{
    char *dirs, *rest, *dir, *path = NULL;

    if (strchr(program, '/') != NULL) {
        return realpath(program, NULL);
    }

    dirs = rest = env_format("%s", env_get("PATH", ""));
    while ((path == NULL) && ((dir = strsep(&rest, ":")) != NULL)) {
        path = env_format("%s/%s", (*dir != '\0') ? dir : ".", program);
        if (access(path, X_OK) != 0) {
            free(path);
            path = NULL;
        }
    }

    free(dirs);
    return path;
}

/* Start the loader's listing of a program's libraries, which runs none of its
 * code. Of a script it lists nothing. */
static FILE *own_ucx_list(char *path, pid_t *pid_p)
{
    posix_spawn_file_actions_t actions;
    Dl_info loader;
    int fds[2], error;

    if (!dladdr((void *)getauxval(AT_BASE), &loader) ||
        (pipe2(fds, O_CLOEXEC) != 0)) {
        return NULL;
    }

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDERR_FILENO);
    error = posix_spawn(pid_p, loader.dli_fname, &actions, NULL,
                        (char *[]){(char *)loader.dli_fname, "--list", path,
                                   NULL},
                        environ);
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);
    if (error != 0) {
        close(fds[0]);
        return NULL;
    }
    return fdopen(fds[0], "r");
}

/* From "\tNAME => PATH (ADDRESS)", the real directory of PATH. */
static void own_ucx_parse(char *line, const char *start, char **directory_p)
{
    char *end = strrchr(line, '(');

    if ((*directory_p == NULL) && (end != NULL) &&
        (strncmp(line, start, strlen(start)) == 0)) {
        end[-1]      = '\0';
        *directory_p = realpath(dirname(line + strlen(start)), NULL);
    }
}

char *own_ucx_directory(const char *program)
{
    char *path = own_ucx_find_program(program);
    char *line = NULL, *ucp = NULL, *ucs = NULL;
    size_t size = 0;
    FILE *list;
    pid_t pid;

    if ((path != NULL) && ((list = own_ucx_list(path, &pid)) != NULL)) {
        while (getline(&line, &size, list) > 0) {
            own_ucx_parse(line, "\tlibucp.so.0 => ", &ucp);
            own_ucx_parse(line, "\tlibucs.so.0 => ", &ucs);
        }
        fclose(list);
        waitpid(pid, NULL, 0);
    }

    if ((ucp != NULL) && ((ucs == NULL) || (strcmp(ucp, ucs) == 0))) {
        free(ucp);
        ucp = NULL;
    }

    free(ucs);
    free(line);
    free(path);
    return ucp;
}
