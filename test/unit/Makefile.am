# Tests of libvkrdma's public API, in one process.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/unit
suite_PROGRAMS = test_copy test_fixture test_memory test_no_driver test_vulkan
endif
