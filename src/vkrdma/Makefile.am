# libvkrdma. Unit tests and fuzzers link the convenience library, in which the
# internal functions are not hidden.
# SPDX-License-Identifier: BSD-3-Clause

lib_LTLIBRARIES    = libvkrdma.la
noinst_LTLIBRARIES = libvkrdma_internal.la
include_HEADERS    = vkrdma.h vkrdma_vulkan.h
EXTRA_DIST         = libvkrdma.map

libvkrdma_la_SOURCES =
libvkrdma_la_LIBADD  = libvkrdma_internal.la
libvkrdma_la_LDFLAGS = -Wl,-rpath,'$$ORIGIN' $(BASE_LDFLAGS) \
	-version-info 0:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/libvkrdma.map
EXTRA_libvkrdma_la_DEPENDENCIES = libvkrdma.map

libvkrdma_internal_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS) \
	$(CUDA_CPPFLAGS) $(VERBS_CPPFLAGS)
libvkrdma_internal_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden \
	-fno-semantic-interposition
libvkrdma_internal_la_LDFLAGS  = $(BASE_LDFLAGS)
libvkrdma_internal_la_LIBADD   = $(top_builddir)/src/preload/libvkrdma_ucx.la \
	$(UCS_LIBS) $(UCM_LIBS) -ldl -lpthread

libvkrdma_internal_la_SOURCES = \
	core/alloc.c \
	core/alloc.h \
	core/arena.c \
	core/arena.h \
	core/base.h \
	core/block.c \
	core/block.h \
	core/choose.c \
	core/choose.h \
	core/clear.c \
	core/clear.h \
	core/config.c \
	core/config.h \
	core/copier.c \
	core/copier.h \
	core/counters.c \
	core/counters.h \
	core/dispatch.c \
	core/driver.h \
	core/fds.c \
	core/fds.h \
	core/gpu.c \
	core/gpu.h \
	core/handle.h \
	core/heap.c \
	core/heap.h \
	core/job.c \
	core/job.h \
	core/lane.c \
	core/lane.h \
	core/memcpy.c \
	core/mistake.c \
	core/names.c \
	core/peermem.c \
	core/peermem.h \
	core/pin.c \
	core/pin.h \
	core/placement.c \
	core/placement.h \
	core/probe.c \
	core/probe.h \
	core/query.c \
	core/region.c \
	core/region.h \
	core/retry.h \
	core/route.c \
	core/route.h \
	core/selftest.c \
	core/selftest.h \
	core/service.c \
	core/service.h \
	core/shard_lock.h \
	core/space.c \
	core/space.h \
	core/tls.c \
	core/tls.h \
	core/tune.c \
	core/tune.h \
	core/wc.c \
	core/wc.h \
	core/window.c \
	core/window.h \
	share/fetch.c \
	share/fetch.h \
	share/grant.c \
	share/grant.h \
	share/peer.c \
	share/peer.h \
	share/remote.c \
	share/remote.h \
	share/server.c \
	share/server.h \
	share/socket.c \
	share/socket.h \
	share/table.c \
	share/table.h \
	share/visitor.c \
	share/visitor.h \
	share/wire.c \
	share/wire.h \
	vulkan/alias.c \
	vulkan/alias.h \
	vulkan/app.h \
	vulkan/app_buffer.c \
	vulkan/app_device.c \
	vulkan/app_memory.c \
	vulkan/device.c \
	vulkan/device.h \
	vulkan/driver.c \
	vulkan/import.c \
	vulkan/import.h \
	vulkan/loader.c \
	vulkan/loader.h \
	vulkan/manifest.c \
	vulkan/manifest.h \
	vulkan/memory.c \
	vulkan/memory.h \
	vulkan/own_block.c \
	vulkan/own_block.h \
	vulkan/physical.c \
	vulkan/physical.h \
	vulkan/plan.c \
	vulkan/plan.h \
	vulkan/queue.c \
	vulkan/window.c

include $(srcdir)/nic/Makefile.inc

if HAVE_CUDA
include $(srcdir)/cuda/Makefile.inc
endif
