/*
 * The library's parsers, compiled here so that libFuzzer sees their branches.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/wire.c" /* NOLINT(bugprone-suspicious-include) */
