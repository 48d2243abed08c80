# Tests of MPI programs under vkrdma-run.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_MPI
include $(top_srcdir)/test/common/fixture.am

AM_CPPFLAGS += $(MPI_CPPFLAGS) -I$(top_builddir)/src/mpi/for-ompi
LDADD       += $(MPI_LIBS)

scripts    = survey test_algorithms.sh test_coverage.sh test_loading.sh \
             test_setups.sh
EXTRA_DIST = $(scripts)

suitedir       = $(testdir)/mpi
dist_suite_SCRIPTS = with-ranks
suite_PROGRAMS = test_send
if HAVE_OMPI_ACCEL
suite_PROGRAMS += test_calls test_collectives test_edges test_reductions \
                  test_requests test_setups test_threads test_types test_layouts \
                  test_lengths \
                  test_query spied_calls spied_edges
suite_SCRIPTS     = $(scripts)
suite_LTLIBRARIES = other_mpi.la
endif

job_sources          = job.c job.h
test_send_SOURCES    = test_send.c $(job_sources)
test_send_LDADD      = $(LDADD) $(UCM_LIBS)
test_threads_SOURCES = test_threads.c $(job_sources)
test_threads_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
test_threads_LDADD   = $(LDADD) -ldl
test_layouts_SOURCES = test_layouts.c $(job_sources)
test_edges_SOURCES   = test_edges.c objects.c objects.h $(job_sources)
test_edges_LDFLAGS   = $(AM_LDFLAGS) -export-dynamic
test_edges_LDADD     = $(LDADD) -ldl
test_calls_SOURCES   = test_calls.c objects.c objects.h trial.c trial.h \
                       rows_collective.c rows_file.c rows_point.c \
                       routes.c routes.h rows_window.c $(job_sources)
test_collectives_SOURCES = test_collectives.c $(job_sources)
test_reductions_SOURCES  = test_reductions.c $(job_sources)
test_reductions_LDFLAGS  = $(AM_LDFLAGS) -export-dynamic
test_requests_SOURCES = test_requests.c $(job_sources)
test_requests_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
test_requests_LDADD   = $(LDADD) -ldl
test_setups_SOURCES  = test_setups.c objects.c objects.h $(job_sources)
test_query_SOURCES   = test_query.c $(job_sources)
test_lengths_SOURCES = test_lengths.c $(job_sources)
test_types_SOURCES   = test_types.c $(job_sources)
spied_calls_SOURCES  = $(test_calls_SOURCES) spy.c
spied_edges_SOURCES  = $(test_edges_SOURCES) spy.c
spied_edges_LDADD    = $(test_edges_LDADD)
other_mpi_la_SOURCES = other_mpi.c
other_mpi_la_LDFLAGS = -module -avoid-version
endif
