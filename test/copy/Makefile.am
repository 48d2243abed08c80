# Tests of copies on each engine, in one process.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/copy
suite_PROGRAMS = test_choose test_copy test_reduce test_strided test_wc

# All of it, since nothing names the engines: they register themselves.
internal = $(top_builddir)/src/vkrdma/.libs/libvkrdma_internal.a

test_choose_LDADD = $(top_builddir)/src/preload/libvkrdma_ucx.la \
                    $(top_builddir)/src/layer/libvkrdma_layer.la $(UCS_LIBS) \
                    $(UCM_LIBS) $(CMOCKA_LIBS) -ldl -lm
test_choose_LDFLAGS = $(AM_LDFLAGS) \
                      -Wl,--whole-archive,$(internal),--no-whole-archive
EXTRA_test_choose_DEPENDENCIES = $(internal)

test_wc_LDADD              = $(internal) $(LDADD)
EXTRA_test_wc_DEPENDENCIES = $(internal)
endif
