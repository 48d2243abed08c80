# CUDA memory. The same programs run on a GPU and on the driver's double.
# SPDX-License-Identifier: BSD-3-Clause

suitedir = $(testdir)/cuda

if HAVE_CUDA
if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suite_PROGRAMS     = test_arrays test_faults test_fragments test_freed \
	test_gpus test_interruptions test_kinds test_nic test_pitfalls test_reduce \
	test_stalls test_streams test_strided test_tcp
dist_suite_SCRIPTS = test_programs.sh
dist_suite_DATA   += frameworks.py

noinst_LIBRARIES   = libkinds.a
libkinds_a_SOURCES = kinds.c kinds.h
if HAVE_GLSLANG
suite_PROGRAMS    += test_shader
endif
if HAVE_MPI
suite_PROGRAMS    += test_mpi sparse
endif
endif
endif

driver = -L$(top_builddir)/test/doubles/cuda -l:libcuda.so.1

test_arrays_SOURCES   = test_arrays.c arrays.c arrays.h
test_arrays_LDADD     = libkinds.a $(LDADD) $(driver)
test_faults_LDADD     = libkinds.a $(LDADD) $(driver)
test_fragments_LDADD  = libkinds.a $(LDADD) $(driver)
test_freed_LDADD      = libkinds.a $(LDADD) $(driver)
test_gpus_LDADD       = libkinds.a $(LDADD) $(driver)
test_interruptions_LDADD = libkinds.a $(LDADD) $(driver)
test_kinds_LDADD      = libkinds.a $(LDADD) $(driver)
test_nic_LDADD        = libkinds.a $(LDADD) $(driver)
test_pitfalls_LDADD   = libkinds.a $(LDADD) $(driver)
test_reduce_SOURCES   = test_reduce.c arrays.c arrays.h
test_reduce_LDADD     = libkinds.a $(LDADD) $(driver)
test_stalls_LDADD     = libkinds.a $(LDADD) $(driver)
test_streams_LDADD    = libkinds.a $(LDADD) $(driver)
test_strided_LDADD    = libkinds.a $(LDADD) $(driver)
test_tcp_LDADD        = libkinds.a $(LDADD) $(driver)
test_mpi_SOURCES      = test_mpi.c arrays.c arrays.h
test_mpi_CPPFLAGS     = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
test_mpi_LDADD        = libkinds.a $(LDADD) $(MPI_LIBS) $(driver)
test_shader_LDADD     = libkinds.a $(LDADD) $(driver)

# The example is built here, where there is always a driver to link with.
EXTRA_DIST            = $(top_srcdir)/examples/sparse/sparse.c
CLEANFILES            = sparse.c
nodist_sparse_SOURCES = sparse.c
sparse_CPPFLAGS       = $(test_mpi_CPPFLAGS)
sparse_LDADD          = $(LIBVKRDMA) $(UCS_LIBS) $(MPI_LIBS) $(driver)

sparse.c: $(top_srcdir)/examples/sparse/sparse.c
	$(AM_V_GEN)cp -f $(top_srcdir)/examples/sparse/sparse.c $@
