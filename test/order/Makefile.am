# Sequences. Their steps for CUDA streams are tested in cuda.
# SPDX-License-Identifier: BSD-3-Clause

suitedir = $(testdir)/order

include $(top_srcdir)/test/common/fixture.am

EXTRA_DIST =
shaders    = pipe.comp
include $(top_srcdir)/config/shader.am

AM_CPPFLAGS += $(MPI_CPPFLAGS)

if HAVE_GLSLANG
if HAVE_CMOCKA
noinst_LIBRARIES = libpipe.a
suite_PROGRAMS   = test_lost test_steps test_ucp
if HAVE_OMPI_ACCEL
suite_PROGRAMS  += test_mpi
endif
endif
endif

dist_suite_SCRIPTS = ../mpi/with-ranks

libpipe_a_SOURCES = gpu.c pipe.c pipe.h
test_lost_LDADD   = libpipe.a $(LDADD)
test_steps_LDADD  = libpipe.a $(LDADD)
test_ucp_LDADD    = libpipe.a $(LDADD)
test_mpi_SOURCES  = test_mpi.c job.c
test_mpi_LDADD    = libpipe.a $(LDADD) $(MPI_LIBS)
