// Diffuse light and a highlight.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

layout(location = 0) in vec3 normal;
layout(location = 1) in vec3 colour;
layout(location = 0) out vec4 pixel;

void main()
{
    float light = max(dot(normalize(normal), normalize(vec3(-1, -1, -2))), 0);

    pixel = vec4(colour * (0.25 + 0.75 * light) + 0.4 * pow(light, 40), 1);
}
