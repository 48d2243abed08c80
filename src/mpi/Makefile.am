# The code that serves every MPI. It is compiled once for each; see native.h.
# SPDX-License-Identifier: BSD-3-Clause

AM_CFLAGS = $(BASE_CFLAGS) -fvisibility=hidden

shared = \
	call.c call.h \
	close.c \
	coll/args.h \
	coll/arith.c coll/arith.h \
	coll/call.c coll/call.h \
	coll/keys.c coll/keys.h \
	coll/message.h \
	coll/plan.c coll/plan.h \
	coll/rounds.c coll/rounds.h \
	coll/run.c coll/run.h \
	coll/task.c coll/task.h \
	coll/words.h \
	error.c error.h \
	fit.c fit.h \
	hooks.h \
	host.c host.h \
	layout.c layout.h \
	native.h \
	orphan.h \
	partition.c \
	parts.c parts.h \
	pending.c pending.h \
	request.c request.h \
	shape.c shape.h \
	stage.c stage.h \
	wrappers.c

noinst_LTLIBRARIES =
BUILT_SOURCES      =
CLEANFILES         = $(BUILT_SOURCES)
EXTRA_DIST         = calls.awk calls.def coll/collectives.def

if HAVE_OMPI_ACCEL
noinst_LTLIBRARIES += libompi.la libompi_preload.la
BUILT_SOURCES      += for-ompi/calls.inc for-ompi/collectives.inc
endif

if HAVE_MPICH
noinst_LTLIBRARIES += libmpich.la libmpich_preload.la
BUILT_SOURCES      += for-mpich/calls.inc for-mpich/collectives.inc
endif

libompi_la_SOURCES           = $(shared)
libompi_la_CPPFLAGS          = $(FOR_OMPI_CPPFLAGS)
libompi_preload_la_SOURCES   = preload.c
libompi_preload_la_CPPFLAGS  = $(FOR_OMPI_CPPFLAGS)
libmpich_la_SOURCES          = $(shared)
libmpich_la_CPPFLAGS         = $(FOR_MPICH_CPPFLAGS)
libmpich_preload_la_SOURCES  = preload.c
libmpich_preload_la_CPPFLAGS = $(FOR_MPICH_CPPFLAGS)

calls       = $(srcdir)/calls.def
collectives = $(srcdir)/coll/collectives.def
ompi_calls  = $(top_srcdir)/src/ompi/calls.def
mpich_calls = $(top_srcdir)/src/mpich/calls.def
generate    = $(MKDIR_P) $(@D) && $(AWK) -f "$(srcdir)/calls.awk" >$@.tmp

for-ompi/calls.inc: calls.awk $(calls) $(ompi_calls)
	$(AM_V_GEN)$(generate) $(calls) $(ompi_calls)
	$(AM_V_at)mv $@.tmp $@

for-ompi/collectives.inc: calls.awk $(collectives)
	$(AM_V_GEN)$(generate) $(collectives)
	$(AM_V_at)mv $@.tmp $@

for-mpich/calls.inc: calls.awk $(calls) $(mpich_calls) $(collectives)
	$(AM_V_GEN)$(generate) -v mpich=1 $(calls) $(mpich_calls) $(collectives)
	$(AM_V_at)mv $@.tmp $@

for-mpich/collectives.inc: calls.awk $(collectives)
	$(AM_V_GEN)$(generate) -v mpich=1 $(collectives)
	$(AM_V_at)mv $@.tmp $@
