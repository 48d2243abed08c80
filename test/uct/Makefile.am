# Tests of the module's two domains through the UCT API.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/uct
suite_PROGRAMS = test_md test_rma

test_md_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_SRC_CPPFLAGS)
test_md_LDADD    = $(LDADD) $(UCM_LIBS)
endif
