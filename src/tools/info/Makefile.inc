# vkrdma-info, which also uses the library's private interface.
# SPDX-License-Identifier: BSD-3-Clause

bin_PROGRAMS += vkrdma-info

vkrdma_info_SOURCES = \
	info/child.c info/child.h \
	info/guard.c \
	info/info.c \
	info/job.c info/job.h \
	info/json.c \
	info/print.h \
	info/record.c info/record.h \
	info/survey.c info/survey.h \
	info/text.c \
	info/verify.c info/verify.h \
	info/end/end.h \
	info/end/main.c \
	info/end/pattern.c \
	info/end/place.c \
	info/end/trials.c \
	info/end/ucp.c \
	info/end/vulkan.c
vkrdma_info_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CPPFLAGS) $(CUDA_CPPFLAGS)
vkrdma_info_LDADD    = $(LIBVKRDMA) $(UCP_LIBS) $(UCS_LIBS) -ldl

if HAVE_CUDA
vkrdma_info_SOURCES += info/end/cuda.c
else
vkrdma_info_SOURCES += info/end/no_cuda.c
endif

EXTRA_DIST =
shaders    = info/end/paint.comp
include $(top_srcdir)/config/shader.am
if HAVE_GLSLANG
vkrdma_info_CPPFLAGS += -DINFO_HAVE_SHADER
endif

if HAVE_MPI
pkglib_LTLIBRARIES = vkrdma_info_mpi.la
endif

vkrdma_info_mpi_la_SOURCES  = info/job_mpi.c
vkrdma_info_mpi_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
vkrdma_info_mpi_la_LDFLAGS  = -module -avoid-version $(BASE_LDFLAGS)
vkrdma_info_mpi_la_LIBADD   = $(MPI_LIBS)
