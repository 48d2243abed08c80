# Tests of the application's Vulkan objects, and of a node with no driver.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/vulkan
suite_PROGRAMS = test_no_driver test_vulkan

if HAVE_GLSLANG
suite_PROGRAMS += test_shader test_shader_faults

test_shader_SOURCES        = test_shader.c shader.c shader.h
test_shader_faults_SOURCES = test_shader_faults.c shader.c shader.h
endif
endif
