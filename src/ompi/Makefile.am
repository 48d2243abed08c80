# Open MPI's accelerator component, and the library that is preloaded for it.
# SPDX-License-Identifier: BSD-3-Clause

EXTRA_DIST = calls.awk calls.def libvkrdma_mpi.map

if HAVE_OMPI_ACCEL
lib_LTLIBRARIES  = libvkrdma_mpi.la
ompi_LTLIBRARIES = mca_accelerator_vkrdma.la
BUILT_SOURCES    = calls.inc
CLEANFILES       = calls.inc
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

mca_accelerator_vkrdma_la_SOURCES = \
	accelerator.c accelerator.h \
	call.c call.h \
	close.c \
	component.c \
	error.c error.h \
	fallback/ompi/mpi/fortran/base/fint_2_int.h \
	fallback/opal/mca/threads/pthreads/threads_pthreads_mutex.h \
	fallback/opal/mca/threads/pthreads/threads_pthreads_threads.h \
	handles.h \
	hooks.h \
	job.c job.h \
	layout.c layout.h \
	orphan.c orphan.h \
	pending.c pending.h \
	request.c \
	scratch.c scratch.h \
	stage.c stage.h \
	startup.c \
	window.c \
	workaround.c workaround.h \
	wrappers.c
mca_accelerator_vkrdma_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete \
                                    $(MODULE_RPATH) $(BASE_LDFLAGS)
mca_accelerator_vkrdma_la_LIBADD  = $(LIBVKRDMA) $(UCS_LIBS) $(UCM_LIBS) \
                                    $(MPI_LIBS) -ldl

if HAVE_OMPI_ACCEL
install-data-hook:
	cd "$(DESTDIR)$(ompidir)" && rm -f mca_hook_vkrdma.so && \
		$(LN_S) mca_accelerator_vkrdma.so mca_hook_vkrdma.so

uninstall-hook:
	rm -f "$(DESTDIR)$(ompidir)/mca_hook_vkrdma.so"
endif

calls.inc: calls.def calls.awk
	$(AM_V_GEN)$(AWK) -f "$(srcdir)/calls.awk" "$(srcdir)/calls.def" >$@.tmp
	$(AM_V_at)mv $@.tmp $@
