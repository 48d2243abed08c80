# Tests of the application's Vulkan objects, and of a node with no driver.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/vulkan
suite_PROGRAMS = test_no_driver test_vulkan
endif
