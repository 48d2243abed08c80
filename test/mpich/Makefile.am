# Tests of MPI programs under MPICH. Most are those of test/mpi, built again.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/common/fixture.am

AM_CPPFLAGS += $(MPICH_CPPFLAGS)
AM_LDFLAGS  += -Wl,-rpath,$(MPICH_PREFIX)/lib
LDADD       += $(MPICH_PREFIX)/lib/libmpi.so

suitedir           = $(testdir)/mpich
dist_suite_SCRIPTS = test_programs.sh with-mpich
if HAVE_MPICH_LIBRARY
suite_PROGRAMS = test_calls test_collectives test_layouts test_lengths test_mpich \
                 test_query test_send
endif

nodist_test_calls_SOURCES = mpi_job.c mpi_objects.c mpi_routes.c \
                            mpi_rows_collective.c mpi_rows_file.c \
                            mpi_rows_point.c mpi_rows_window.c \
                            mpi_test_calls.c mpi_trial.c
nodist_test_collectives_SOURCES = mpi_job.c mpi_test_collectives.c
nodist_test_layouts_SOURCES     = mpi_job.c mpi_test_layouts.c
nodist_test_lengths_SOURCES     = mpi_job.c mpi_test_lengths.c
nodist_test_query_SOURCES       = mpi_job.c mpi_test_query.c
nodist_test_send_SOURCES        = mpi_job.c mpi_test_send.c
test_send_LDADD                 = $(LDADD) $(UCM_LIBS)
test_mpich_SOURCES              = test_mpich.c
nodist_test_mpich_SOURCES       = mpi_job.c

CLEANFILES = mpi_*.c

$(sort $(nodist_test_calls_SOURCES) $(nodist_test_collectives_SOURCES) \
       $(nodist_test_layouts_SOURCES) $(nodist_test_query_SOURCES) \
       $(nodist_test_lengths_SOURCES) $(nodist_test_send_SOURCES)):
	$(AM_V_GEN)echo '#include "mpi/$(@:mpi_%=%)"' >$@
