/*
 * Runs a call that may crash or hang, so that the report is still printed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_GUARD_H_
#define INFO_GUARD_H_

/* Returns the call's result, or what became of it. In that case its thread is
 * left behind with "arg", and later calls are not made. */
const char *
info_guard(const char *(*call)(void *arg), void *arg, unsigned timeout);

#endif
