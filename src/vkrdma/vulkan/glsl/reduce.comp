/*
 * The reductions for any device. Doubles are computed with integers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#version 450
#extension GL_GOOGLE_include_directive : require

#include "reduce.glsl"
