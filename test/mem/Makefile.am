# Tests of allocation and queries, in one process.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/mem
suite_PROGRAMS = test_memory
endif
