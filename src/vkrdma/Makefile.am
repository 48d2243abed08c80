# libvkrdma. Unit tests and fuzzers link the convenience library, in which the
# internal functions are not hidden.
# SPDX-License-Identifier: BSD-3-Clause

lib_LTLIBRARIES    = libvkrdma.la
noinst_LTLIBRARIES = libvkrdma_internal.la
include_HEADERS    = vkrdma.h vkrdma_mpi.h vkrdma_ucp.h vkrdma_vulkan.h
EXTRA_DIST         = libvkrdma.map

libvkrdma_la_SOURCES =
libvkrdma_la_LIBADD  = libvkrdma_internal.la
libvkrdma_la_LDFLAGS = -Wl,-rpath,'$$ORIGIN' $(BASE_LDFLAGS) \
	-version-info 1:0:1 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/libvkrdma.map
EXTRA_libvkrdma_la_DEPENDENCIES = libvkrdma.map

libvkrdma_internal_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS) \
	$(CUDA_CPPFLAGS) $(VERBS_CPPFLAGS)
libvkrdma_internal_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden \
	-fno-semantic-interposition -ffp-contract=off -ftree-vectorize
libvkrdma_internal_la_LDFLAGS  = $(BASE_LDFLAGS)
libvkrdma_internal_la_LIBADD   = $(top_builddir)/src/preload/libvkrdma_ucx.la \
	$(top_builddir)/src/preload/libpreload.la \
	$(top_builddir)/src/layer/libvkrdma_layer.la \
	$(UCS_LIBS) $(UCM_LIBS) -ldl -lm -lpthread

libvkrdma_internal_la_SOURCES = \
	alloc.c alloc.h \
	mistake.c \
	query.c \
	scratch.c scratch.h \
	strided.c strided.h \
	base/base.h \
	base/config.c base/config.h \
	base/counters.c base/counters.h \
	base/fds.c base/fds.h \
	base/gpu.c base/gpu.h \
	base/globals.c base/job.h base/lock.h \
	base/names.c \
	base/retry.h \
	base/service.c base/service.h \
	base/shard_lock.h \
	base/tls.c base/tls.h \
	mem/arena.c mem/arena.h \
	mem/block.c mem/block.h \
	mem/driver.c mem/driver.h \
	mem/handle.h \
	mem/heap.c mem/heap.h \
	mem/region.c mem/region.h \
	mem/space.c mem/space.h \
	copy/arith.c copy/arith.h \
	copy/choose.c copy/choose.h \
	copy/copier.c copy/copier.h \
	copy/cpu_window.c copy/cpu_window.h \
	copy/dispatch.c copy/dispatch.h \
	copy/engine.h \
	copy/feed.c copy/feed.h \
	copy/layout.c copy/layout.h \
	copy/memcpy.c copy/memcpy.h \
	copy/pin.c copy/pin.h \
	copy/reduce.c copy/reduce.h \
	copy/relay.c copy/relay.h \
	copy/selftest.c copy/selftest.h \
	copy/tune.c copy/tune.h \
	copy/view.c copy/view.h \
	copy/wc.c copy/wc.h \
	nic/nic.c nic/nic.h \
	nic/peermem.c nic/peermem.h \
	nic/placement.c nic/placement.h \
	nic/probe.c nic/probe.h \
	nic/route.c nic/route.h \
	order/mpi.c \
	order/runner.c order/runner.h \
	order/sequence.c order/sequence.h \
	order/step.h \
	order/ucp.c \
	share/fetch.c share/fetch.h \
	share/grant.c share/grant.h \
	share/peer.c share/peer.h \
	share/remote.c share/remote.h \
	share/server.c share/server.h \
	share/socket.c share/socket.h \
	share/table.c share/table.h \
	share/visitor.c share/visitor.h \
	share/wire.c share/wire.h \
	vulkan/alias.c vulkan/alias.h \
	vulkan/app.h \
	vulkan/app_buffer.c \
	vulkan/app_device.c \
	vulkan/app_image.c \
	vulkan/app_layer.c vulkan/app_layer.h \
	vulkan/app_lookup.c \
	vulkan/app_memory.c \
	vulkan/barrier.c \
	vulkan/compute.c vulkan/compute.h \
	vulkan/cpu_window.c \
	vulkan/device.c vulkan/device.h \
	vulkan/driver.c \
	vulkan/format.c vulkan/format.h \
	vulkan/import.c vulkan/import.h \
	vulkan/loader.c vulkan/loader.h \
	vulkan/manifest.c \
	vulkan/memory.c vulkan/memory.h \
	vulkan/own_block.c vulkan/own_block.h \
	vulkan/physical.c vulkan/physical.h \
	vulkan/plan.c vulkan/plan.h \
	vulkan/queue.c \
	vulkan/rows.c vulkan/rows.h \
	vulkan/semaphore.c \
	vulkan/submit.c vulkan/submit.h

shaders         = vulkan/glsl/pack.comp vulkan/glsl/pack_bytes.comp \
	vulkan/glsl/reduce.comp vulkan/glsl/reduce_float64.comp
shader_includes = vulkan/glsl/arith.glsl vulkan/glsl/complex.glsl \
	vulkan/glsl/long.glsl vulkan/glsl/pack.glsl vulkan/glsl/real.glsl \
	vulkan/glsl/reduce.glsl
include $(top_srcdir)/config/shader.am
EXTRA_DIST += $(shader_includes)
$(shader_headers): $(shader_includes)

if HAVE_GLSLANG
libvkrdma_internal_la_SOURCES += \
	vulkan/batch.c vulkan/batch.h \
	vulkan/kernel.c vulkan/kernel.h \
	vulkan/shader.c \
	vulkan/storage.c vulkan/storage.h
endif

if HAVE_VERBS
libvkrdma_internal_la_SOURCES += \
	nic/engine.c \
	nic/loopback.c nic/loopback.h \
	nic/verbs.c nic/verbs.h
endif

if HAVE_CUDA
include_HEADERS += vkrdma_cuda.h
libvkrdma_internal_la_SOURCES += \
	cuda/array.c cuda/array.h \
	cuda/array_copy.c \
	cuda/array_map.c \
	cuda/boxes.c cuda/boxes.h \
	cuda/channel.c cuda/channel.h \
	cuda/copy.c cuda/copy.h \
	cuda/cost.c cuda/cost.h \
	cuda/detect.c cuda/detect.h \
	cuda/detour.c cuda/detour.h \
	cuda/device.c cuda/device.h \
	cuda/driver.c \
	cuda/hold.c cuda/hold.h \
	cuda/host.c cuda/host.h \
	cuda/loader.c cuda/loader.h \
	cuda/mark.c cuda/mark.h \
	cuda/memory.c cuda/memory.h \
	cuda/module.c cuda/module.h \
	cuda/nic.c cuda/nic.h \
	cuda/open.c \
	cuda/order.c cuda/order.h \
	cuda/pack.c cuda/pack.h \
	cuda/pointer.c cuda/pointer.h \
	cuda/ptx.c cuda/ptx.h \
	cuda/reduce.c cuda/reduce.h \
	cuda/selftest.c cuda/selftest.h \
	cuda/stall.c cuda/stall.h \
	cuda/step.c \
	cuda/stream.c \
	cuda/view.c cuda/view.h
endif
