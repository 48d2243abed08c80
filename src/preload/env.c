/*
 * Environment variables that hold lists.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "env.h"

#include <err.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *env_format(const char *format, ...)
{
    char *string;
    va_list ap;
    int length;

    va_start(ap, format);
    length = vasprintf(&string, format, ap);
    va_end(ap);
    if (length < 0) {
        errx(EXIT_FAILURE, "out of memory");
    }

    return string;
}

const char *env_get(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return ((value == NULL) || (*value == '\0')) ? fallback : value;
}

void env_set(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0) {
        err(EXIT_FAILURE, "cannot set %s", name);
    }
}

void env_set_default(const char *name, const char *value)
{
    if (getenv(name) == NULL) {
        env_set(name, value);
    }
}

int env_list_has(const char *list, const char *separators, const char *item)
{
    size_t length;

    for (; *list != '\0'; list += length + (list[length] != '\0')) {
        length = strcspn(list, separators);
        if ((length == strlen(item)) && (strncmp(list, item, length) == 0)) {
            return 1;
        }
    }

    return 0;
}

static void env_set_joined(const char *name, const char *head, char separator,
                           const char *tail)
{
    char *list = ((*head == '\0') || (*tail == '\0')) ?
                         env_format("%s%s", head, tail) :
                         env_format("%s%c%s", head, separator, tail);

    env_set(name, list);
    free(list);
}

void env_append(const char *name, const char *separators, const char *item)
{
    if (!env_list_has(env_get(name, ""), separators, item)) {
        env_set_joined(name, env_get(name, ""), separators[0], item);
    }
}

void env_prepend(const char *name, const char *separators, const char *item)
{
    if (!env_list_has(env_get(name, ""), separators, item)) {
        env_set_joined(name, item, separators[0], env_get(name, ""));
    }
}

void env_remove(const char *name, const char *separators, const char *pattern)
{
    char *list = env_format("%s", env_get(name, ""));
    char *rest = list;
    char *item;

    unsetenv(name);
    while ((item = strsep(&rest, separators)) != NULL) {
        if ((*item != '\0') && (fnmatch(pattern, item, FNM_EXTMATCH) != 0)) {
            env_append(name, separators, item);
        }
    }

    free(list);
}
