# The library that stands ahead of UCX, and what it shares with the launcher and
# with the one for MPI. They need only libc.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
if HAVE_MPI
AM_CPPFLAGS += -DVKRDMA_START_MPI='"libmpi.so.40"'
endif

noinst_LTLIBRARIES    = libpreload.la
libpreload_la_SOURCES = env.c env.h mpich.c mpich.h next.c next.h \
	program.c program.h
libpreload_la_LIBADD  = -ldl

lib_LTLIBRARIES          = libvkrdma_ucx.la
libvkrdma_ucx_la_SOURCES = defaults.c start.c start.h ucx.c ucx.h
libvkrdma_ucx_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete
libvkrdma_ucx_la_LIBADD  = libpreload.la
