// A knot of spheres, one an instance, made from the vertex index alone.
// SPDX-License-Identifier: BSD-3-Clause
#version 450

const int   SPHERES = 180, SLICES = 16, STACKS = 12;
const float PI      = 3.14159265;
const ivec2 CORNERS[6] = ivec2[](ivec2(0, 0), ivec2(1, 0), ivec2(0, 1),
                                 ivec2(1, 0), ivec2(1, 1), ivec2(0, 1));

layout(location = 0) out vec3 normal;
layout(location = 1) out vec3 colour;

void main()
{
    int   quad   = gl_VertexIndex / 6;
    ivec2 corner = ivec2(quad % SLICES, quad / SLICES) +
                   CORNERS[gl_VertexIndex % 6];
    float around = 2 * PI * corner.x / SLICES, down = PI * corner.y / STACKS;
    float t      = 2 * PI * gl_InstanceIndex / SPHERES;
    vec3  centre = vec3((2 + cos(5 * t)) * vec2(cos(2 * t), sin(2 * t)),
                        sin(5 * t));

    normal = vec3(sin(down) * cos(around), cos(down), sin(down) * sin(around));
    colour = 0.55 + 0.45 * cos(t + vec3(0, 2.1, 4.2));

    vec3 p      = centre + 0.33 * normal;
    gl_Position = vec4(p.xy / 3.6, 0.5 + p.z / 4, 1);
}
