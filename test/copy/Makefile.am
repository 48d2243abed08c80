# Tests of copies on each engine, in one process.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/copy
suite_PROGRAMS = test_copy
endif
