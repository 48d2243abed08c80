/*
 * Packing byte by byte, for a device that has storageBuffer8BitAccess.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_8bit_storage : require
#pragma use_storage_buffer

#define BYTES
#include "pack.glsl"
