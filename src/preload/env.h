/*
 * Environment variables that hold lists. Out of memory ends the program.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PRELOAD_ENV_H_
#define VKRDMA_PRELOAD_ENV_H_

/* Format a string, for the caller to free. */
char *env_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The value of a variable, or "fallback" if it is unset or empty. */
const char *env_get(const char *name, const char *fallback);

void env_set(const char *name, const char *value);

/* Set a variable unless the user has. */
void env_set_default(const char *name, const char *value);

/* In these calls any of "separators" parts two items; the first joins them. */
int env_list_has(const char *list, const char *separators, const char *item);

/* Add an item to a variable, unless it is there already. */
void env_append(const char *name, const char *separators, const char *item);
void env_prepend(const char *name, const char *separators, const char *item);

/* Drop the items of a variable that match an extended shell pattern. */
void env_remove(const char *name, const char *separators, const char *pattern);

#endif
