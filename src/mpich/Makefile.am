# The library that is preloaded for MPICH, and the module with the wrappers.
# Neither links MPICH, so they serve whichever one the program has.
# SPDX-License-Identifier: BSD-3-Clause

EXTRA_DIST = calls.def libvkrdma_mpich.map

mpichdir = $(libdir)/vkrdma/mpich

if HAVE_MPICH
lib_LTLIBRARIES   = libvkrdma_mpich.la
mpich_LTLIBRARIES = wrappers.la
endif

AM_CPPFLAGS = $(FOR_MPICH_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden

libvkrdma_mpich_la_SOURCES = any_source.c start.c
libvkrdma_mpich_la_LDFLAGS = -version-info 0:0:0 \
                             -Wl,--version-script=$(srcdir)/libvkrdma_mpich.map
libvkrdma_mpich_la_LIBADD  = $(top_builddir)/src/mpi/libmpich_preload.la \
                             $(top_builddir)/src/preload/libpreload.la

wrappers_la_SOURCES = \
	coll/entries.c \
	coll/message.c \
	coll/module.c coll/module.h \
	datatype.c \
	job.c job.h \
	module.c module.h \
	orphan.c \
	traits.h \
	wait.c \
	words.h
wrappers_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete $(MODULE_RPATH) \
                      $(BASE_LDFLAGS)
wrappers_la_LIBADD  = $(top_builddir)/src/mpi/libmpich.la $(LIBVKRDMA) \
                      $(UCS_LIBS) -ldl
