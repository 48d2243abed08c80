/*
 * The examples' Vulkan boilerplate, compiled here for the tests.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../../examples/common/gpu.c" /* NOLINT(bugprone-suspicious-include) */
