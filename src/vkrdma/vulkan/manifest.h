/*
 * Whether a Vulkan driver is installed, told from its manifest alone.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_MANIFEST_H_
#define VKRDMA_VK_MANIFEST_H_

/* Asking the loader would load every driver, which costs each process tens of
 * milliseconds whether it uses a GPU or not. */
int vkrdma_vk_manifest_exists(const char *loader_path);

#endif
