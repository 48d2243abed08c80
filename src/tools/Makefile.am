# The launcher, the benchmark and the allocator for ucx_perftest.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS)
AM_LDFLAGS  = $(BIN_RPATH) $(BASE_LDFLAGS)
EXTRA_DIST  = bench/plot.py

bin_PROGRAMS = vkrdma-run

vkrdma_run_SOURCES  = run/run.c run/env.c run/env.h
vkrdma_run_LDFLAGS  =

include $(srcdir)/info/Makefile.inc

module_LTLIBRARIES = libucx_perftest_vkrdma.la

libucx_perftest_vkrdma_la_SOURCES  = perftest/allocator.c
libucx_perftest_vkrdma_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_SRC_CPPFLAGS)
libucx_perftest_vkrdma_la_LDFLAGS  = $(MODULE_RPATH) $(BASE_LDFLAGS)
libucx_perftest_vkrdma_la_LIBADD   = $(LIBVKRDMA) $(UCT_LIBS) $(UCS_LIBS)

shaders = bench/busy.comp
include $(top_srcdir)/config/shader.am

if HAVE_GLSLANG
bin_PROGRAMS += vkrdma-bench
endif

vkrdma_bench_SOURCES = \
    bench/bench.c bench/bench.h \
    bench/driver.h bench/footprint.c bench/main.c bench/options.c bench/pair.c \
    bench/report.c bench/targets.c run/env.c \
    bench/worker.h bench/host.c bench/link.c bench/measure.c bench/staged.c \
    bench/traffic.c bench/vulkan.c bench/worker.c ../../examples/common/gpu.c
if HAVE_CUDA
vkrdma_bench_SOURCES += bench/cuda.c
else
vkrdma_bench_SOURCES += bench/no_cuda.c
endif
vkrdma_bench_CPPFLAGS = $(AM_CPPFLAGS) -Ibench $(VULKAN_CPPFLAGS) \
                        $(CUDA_CPPFLAGS)
vkrdma_bench_LDADD    = $(LIBVKRDMA) $(VULKAN_LIBS) $(UCP_LIBS) $(UCS_LIBS) -ldl
