# The examples, installed as vkrdma-heat and so on.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS) $(VMA_CPPFLAGS) \
              $(MPI_CPPFLAGS) -Iheat -Irender
AM_CFLAGS   = $(BASE_CFLAGS)
AM_CXXFLAGS = $(BASE_CXXFLAGS)
AM_LDFLAGS  = $(BIN_RPATH) $(BASE_LDFLAGS)
LDADD       = $(LIBVKRDMA) $(VULKAN_LIBS) $(MPI_LIBS) $(UCS_LIBS)

bin_PROGRAMS =
EXTRA_DIST   =

shaders = heat/heat.comp render/composite.comp render/scene.frag \
          render/scene.vert
include $(top_srcdir)/config/shader.am

if HAVE_MPI
if HAVE_GLSLANG
bin_PROGRAMS += vkrdma-heat
if HAVE_VMA
if HAVE_OMPI_ACCEL
bin_PROGRAMS += vkrdma-render
endif
endif
endif
endif

common = common/gpu.c common/gpu.h common/output.c common/output.h

vkrdma_heat_SOURCES   = heat/heat.c $(common)
vkrdma_render_SOURCES = render/render.c render/pool.c render/pool.h \
                        render/scene.c render/scene.h render/vma.cc $(common)
