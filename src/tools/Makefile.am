# The launcher, the benchmark and the allocator for ucx_perftest.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS)
AM_LDFLAGS  = $(BIN_RPATH) $(BASE_LDFLAGS)

bin_PROGRAMS = vkrdma-run

vkrdma_run_SOURCES  = run/run.c run/env.c run/env.h
vkrdma_run_CPPFLAGS = $(AM_CPPFLAGS) \
                      -DVKRDMA_OMPI_PKGLIBDIR='"$(OMPI_PKGLIBDIR)"'
vkrdma_run_LDFLAGS  =

include $(srcdir)/info/Makefile.inc
