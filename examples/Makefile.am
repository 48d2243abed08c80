# The examples and the benchmark, installed as vkrdma-heat and so on.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS) $(VMA_CPPFLAGS) \
              $(MPI_CPPFLAGS) -Iframes -Iheat -Irender -Itrain
AM_CFLAGS   = $(BASE_CFLAGS)
AM_CXXFLAGS = $(BASE_CXXFLAGS)
AM_LDFLAGS  = $(BIN_RPATH) $(BASE_LDFLAGS)
LDADD       = $(LIBVKRDMA_AHEAD) $(LIBVKRDMA) $(VULKAN_LIBS) $(MPI_LIBS) $(UCS_LIBS)

bin_PROGRAMS =
EXTRA_DIST   = bench/plot.py cmake/CMakeLists.txt cmake/buffer.c cmake/buffer.h \
               cmake/sum.c fortran/CMakeLists.txt fortran/halo.f90 wgpu/ring.py

shaders = frames/frames.comp heat/heat.comp render/composite.comp \
          render/scene.frag render/scene.vert train/train.comp bench/busy.comp
include $(top_srcdir)/config/shader.am

if HAVE_MPI
if HAVE_GLSLANG
bin_PROGRAMS += vkrdma-heat vkrdma-train
if HAVE_VMA
if HAVE_OMPI_ACCEL
bin_PROGRAMS += vkrdma-render
endif
endif
endif
endif

common = common/gpu.c common/gpu.h common/output.c common/output.h

vkrdma_heat_SOURCES   = heat/direct.c heat/heat.c heat/heat.h heat/ordered.c \
                        heat/plate.c heat/staged.c heat/tile.c $(common)
vkrdma_train_SOURCES  = train/train.c $(common)
vkrdma_render_SOURCES = render/render.c render/pool.c render/pool.h \
                        render/scene.c render/scene.h render/vma.cc $(common)

vkrdma_frames_SOURCES = frames/frames.c frames/link.c frames/link.h common/gpu.c
vkrdma_frames_LDADD   = $(LIBVKRDMA_AHEAD) $(LIBVKRDMA) $(VULKAN_LIBS) \
                        $(UCP_LIBS) $(UCS_LIBS)

if HAVE_MPI
if HAVE_GGML
bin_PROGRAMS += vkrdma-ggml
endif
endif
vkrdma_ggml_SOURCES  = ggml/ggml.c $(common)
vkrdma_ggml_CPPFLAGS = $(AM_CPPFLAGS) $(GGML_CPPFLAGS)
vkrdma_ggml_LDADD    = $(LDADD) $(GGML_LIBS) -lm

helperdir = $(libdir)/vkrdma
if HAVE_GLSLANG
bin_PROGRAMS += vkrdma-bench vkrdma-frames
if HAVE_MPI
helper_PROGRAMS = vkrdma-bench-mpi
endif
endif

worker = bench/bench.c bench/bench.h bench/host.c bench/traffic.c \
         bench/vulkan.c bench/worker.c bench/worker.h common/gpu.c
if HAVE_CUDA
worker += bench/cuda.c
else
worker += bench/no_cuda.c
endif

vkrdma_bench_SOURCES = \
    bench/driver.h bench/footprint.c bench/job.c bench/launch.c bench/main.c \
    bench/options.c bench/report.c bench/targets.c bench/team.c \
    bench/link.c bench/measure.c bench/staged.c $(worker)
vkrdma_bench_CPPFLAGS = $(BASE_CPPFLAGS) -Ibench $(VULKAN_CPPFLAGS) \
                        $(CUDA_CPPFLAGS)
vkrdma_bench_LDADD    = $(top_builddir)/src/preload/libpreload.la \
                        $(LIBVKRDMA) $(VULKAN_LIBS) $(UCP_LIBS) $(UCS_LIBS) -ldl

# The ranks have a program of their own, so that vkrdma-bench needs no MPI.
vkrdma_bench_mpi_SOURCES  = bench/collective.c bench/ucc.c $(worker)
vkrdma_bench_mpi_CPPFLAGS = $(vkrdma_bench_CPPFLAGS) $(MPI_CPPFLAGS)
vkrdma_bench_mpi_LDFLAGS  = -Wl,-rpath,'$$ORIGIN/..' $(BASE_LDFLAGS) \
                            -Wl,--export-dynamic-symbol=ucc_collective_finalize
vkrdma_bench_mpi_LDADD    = $(LIBVKRDMA) $(VULKAN_LIBS) $(MPI_LIBS) \
                            $(UCS_LIBS) -ldl
