# The library that vkrdma-run preloads ahead of UCX. It needs only libc.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden

noinst_LTLIBRARIES = libnext.la
libnext_la_SOURCES = next.c next.h
libnext_la_LIBADD  = -ldl

lib_LTLIBRARIES          = libvkrdma_ucx.la
libvkrdma_ucx_la_SOURCES = ucx.c ucx.h
libvkrdma_ucx_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete
libvkrdma_ucx_la_LIBADD  = libnext.la
