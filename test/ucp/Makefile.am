# Tests through the UCP API.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/ucp
suite_PROGRAMS = test_bad_input test_engines test_staged test_trace \
                 test_zero_copy

test_engines_SOURCES   = test_engines.c matrix.c matrix.h
test_staged_SOURCES    = test_staged.c matrix.c
test_zero_copy_SOURCES = test_zero_copy.c matrix.c
endif
