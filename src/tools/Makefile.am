# The launcher, vkrdma-info and the allocator for ucx_perftest.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS)
AM_LDFLAGS  = $(BIN_RPATH) $(BASE_LDFLAGS)

bin_PROGRAMS = vkrdma-run

vkrdma_run_SOURCES  = run/run.c
vkrdma_run_LDADD    = $(top_builddir)/src/preload/libpreload.la
vkrdma_run_LDFLAGS  =

include $(srcdir)/info/Makefile.inc

module_LTLIBRARIES = libucx_perftest_vkrdma.la

libucx_perftest_vkrdma_la_SOURCES  = perftest/allocator.c
libucx_perftest_vkrdma_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_SRC_CPPFLAGS)
libucx_perftest_vkrdma_la_LDFLAGS  = $(MODULE_RPATH) $(BASE_LDFLAGS)
libucx_perftest_vkrdma_la_LIBADD   = $(LIBVKRDMA) $(UCT_LIBS) $(UCS_LIBS)
