# The Vulkan layer, images, and the examples that need the layer.
# SPDX-License-Identifier: BSD-3-Clause

suitedir = $(testdir)/layer

include $(top_srcdir)/test/common/fixture.am

AM_CPPFLAGS += $(MPI_CPPFLAGS)

if HAVE_CMOCKA
suite_PROGRAMS    = idle
suite_LTLIBRARIES = handles.la refuse.la
if HAVE_OMPI_ACCEL
noinst_LIBRARIES = libchecks.a
suite_PROGRAMS  += test_buffers test_images test_lookup
endif
endif

dist_suite_SCRIPTS = ../mpi/with-ranks ../python/with-modules ../rdma/in-guest \
                     in-guest-pair test_programs.sh under
dist_suite_DATA   += ../tools/expect.sh ../python/tap.py \
                     ../../examples/wgpu/ring.py lookups.py refuse.json

handles_la_SOURCES  = handles.c app.c app.h
handles_la_CPPFLAGS = $(AM_CPPFLAGS)
handles_la_LDFLAGS  = -module -avoid-version
handles_la_LIBADD   = $(VULKAN_LIBS)
refuse_la_LDFLAGS   = -module -avoid-version -Wl,-z,nodelete
idle_SOURCES        = idle.c app.c app.h
idle_LDADD          = $(VULKAN_LIBS)
libchecks_a_SOURCES = app.c app.h checks.c checks.h job.c
test_buffers_LDADD  = libchecks.a $(LDADD) $(MPI_LIBS)
test_images_LDADD   = $(test_buffers_LDADD)
test_lookup_LDADD   = $(test_buffers_LDADD)
