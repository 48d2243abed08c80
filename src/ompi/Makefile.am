# Open MPI's components, and the library that is preloaded for it.
# SPDX-License-Identifier: BSD-3-Clause

EXTRA_DIST = calls.def libvkrdma_mpi.map

if HAVE_OMPI_ACCEL
lib_LTLIBRARIES  = libvkrdma_mpi.la libvkrdma_openmpi.la
ompi_LTLIBRARIES = mca_accelerator_vkrdma.la
endif

AM_CPPFLAGS = $(FOR_OMPI_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden

libvkrdma_mpi_la_SOURCES = find.c remap.c remap.h spawn.c
libvkrdma_mpi_la_LDFLAGS = -version-info 0:0:0 \
                           -Wl,--version-script=$(srcdir)/libvkrdma_mpi.map
libvkrdma_mpi_la_LIBADD  = $(top_builddir)/src/mpi/libompi_preload.la \
                           $(top_builddir)/src/preload/libpreload.la

libvkrdma_openmpi_la_SOURCES = both.c
libvkrdma_openmpi_la_LDFLAGS = -version-info 0:0:0 -Wl,-rpath,'$$ORIGIN'
libvkrdma_openmpi_la_LIBADD  = libvkrdma_mpi.la $(MPI_LIBS)

mca_accelerator_vkrdma_la_SOURCES = \
	accelerator.c accelerator.h \
	access.c access.h \
	coll/component.c \
	coll/entries.c coll/entries.h \
	coll/internals.h \
	coll/message.c \
	coll/module.h \
	coll/request.c coll/request.h \
	coll/tags.c \
	component.c \
	datatype.c \
	fallback/ompi/mpi/fortran/base/fint_2_int.h \
	fallback/opal/mca/threads/pthreads/threads_pthreads_mutex.h \
	fallback/opal/mca/threads/pthreads/threads_pthreads_threads.h \
	handles.h \
	job.c job.h \
	orphan.c \
	startup.c \
	traits.h \
	wait.c \
	window.c window.h \
	words.h \
	workaround.c workaround.h
mca_accelerator_vkrdma_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete \
                                    $(MODULE_RPATH) $(BASE_LDFLAGS)
mca_accelerator_vkrdma_la_LIBADD  = $(top_builddir)/src/mpi/libompi.la \
                                    $(LIBVKRDMA) $(UCS_LIBS) $(UCM_LIBS) \
                                    $(MPI_LIBS) -ldl

links = mca_coll_vkrdma.so mca_hook_vkrdma.so

if HAVE_OMPI_ACCEL
install-data-hook:
	cd "$(DESTDIR)$(ompidir)" && rm -f $(links) && for link in $(links); do \
		$(LN_S) mca_accelerator_vkrdma.so $$link || exit; done

uninstall-hook:
	for link in $(links); do rm -f "$(DESTDIR)$(ompidir)/$$link"; done
endif
