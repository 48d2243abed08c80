# Tests of what all of libvkrdma rests on.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/base
suite_PROGRAMS = test_lock
endif
