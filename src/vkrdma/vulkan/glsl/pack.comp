/*
 * Packing for any device, in words or in units of 16 bytes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#version 450
#extension GL_GOOGLE_include_directive : require

#include "pack.glsl"
