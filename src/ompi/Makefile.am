# Open MPI's components, and the library that is preloaded for it.
# SPDX-License-Identifier: BSD-3-Clause

EXTRA_DIST = calls.awk calls.def coll/collectives.def libvkrdma_mpi.map

if HAVE_OMPI_ACCEL
lib_LTLIBRARIES  = libvkrdma_mpi.la libvkrdma_openmpi.la
ompi_LTLIBRARIES = mca_accelerator_vkrdma.la
BUILT_SOURCES    = calls.inc collectives.inc
CLEANFILES       = calls.inc collectives.inc
endif

# Open MPI's headers redefine PACKAGE_VERSION.
AM_CPPFLAGS = $(BASE_CPPFLAGS) $(MPI_CPPFLAGS) $(OMPI_SRC_CPPFLAGS) \
              -DVKRDMA_MPI_VERSION='"$(VERSION)"' \
              -idirafter $(srcdir)/fallback
AM_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden

libvkrdma_mpi_la_SOURCES = hooks.h preload.c remap.c spawn.c
libvkrdma_mpi_la_LDFLAGS = -version-info 0:0:0 \
                           -Wl,--version-script=$(srcdir)/libvkrdma_mpi.map
libvkrdma_mpi_la_LIBADD  = $(top_builddir)/src/preload/libpreload.la

libvkrdma_openmpi_la_SOURCES = both.c
libvkrdma_openmpi_la_LDFLAGS = -version-info 0:0:0 -Wl,-rpath,'$$ORIGIN'
libvkrdma_openmpi_la_LIBADD  = libvkrdma_mpi.la $(MPI_LIBS)

mca_accelerator_vkrdma_la_SOURCES = \
	accelerator.c accelerator.h \
	access.c access.h \
	call.c call.h \
	close.c \
	coll/args.h \
	coll/arith.c coll/arith.h \
	coll/component.c \
	coll/entries.c coll/entries.h \
	coll/internals.h \
	coll/keys.c coll/keys.h \
	coll/module.h \
	coll/plan.c coll/plan.h \
	coll/request.c coll/request.h \
	coll/rounds.c coll/rounds.h \
	coll/run.c coll/run.h \
	coll/task.c coll/task.h \
	component.c \
	error.c error.h \
	fallback/ompi/mpi/fortran/base/fint_2_int.h \
	fallback/opal/mca/threads/pthreads/threads_pthreads_mutex.h \
	fallback/opal/mca/threads/pthreads/threads_pthreads_threads.h \
	handles.h \
	hooks.h \
	host.c host.h \
	job.c job.h \
	layout.c layout.h \
	orphan.c orphan.h \
	parts.c parts.h \
	partition.c \
	pending.c pending.h \
	request.c \
	shape.c shape.h \
	stage.c stage.h \
	startup.c \
	window.c \
	workaround.c workaround.h \
	wrappers.c
mca_accelerator_vkrdma_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete \
                                    $(MODULE_RPATH) $(BASE_LDFLAGS)
mca_accelerator_vkrdma_la_LIBADD  = $(LIBVKRDMA) $(UCS_LIBS) $(UCM_LIBS) \
                                    $(MPI_LIBS) -ldl

links = mca_coll_vkrdma.so mca_hook_vkrdma.so

if HAVE_OMPI_ACCEL
install-data-hook:
	cd "$(DESTDIR)$(ompidir)" && rm -f $(links) && for link in $(links); do \
		$(LN_S) mca_accelerator_vkrdma.so $$link || exit; done

uninstall-hook:
	for link in $(links); do rm -f "$(DESTDIR)$(ompidir)/$$link"; done
endif

calls.inc: calls.def calls.awk
	$(AM_V_GEN)$(AWK) -f "$(srcdir)/calls.awk" "$(srcdir)/calls.def" >$@.tmp
	$(AM_V_at)mv $@.tmp $@

collectives.inc: coll/collectives.def calls.awk
	$(AM_V_GEN)$(AWK) -f "$(srcdir)/calls.awk" \
		"$(srcdir)/coll/collectives.def" >$@.tmp
	$(AM_V_at)mv $@.tmp $@
