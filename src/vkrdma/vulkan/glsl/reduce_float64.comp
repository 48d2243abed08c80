/*
 * The reductions for a device with shaderFloat64.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#version 450
#extension GL_GOOGLE_include_directive : require

#define HAS_FLOAT64
#include "reduce.glsl"
