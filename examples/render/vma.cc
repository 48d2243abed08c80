/*
 * The one C++ file that Vulkan Memory Allocator asks a program to compile.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#define VMA_IMPLEMENTATION
#define VMA_VULKAN_VERSION 1001000
#include <vk_mem_alloc.h>
