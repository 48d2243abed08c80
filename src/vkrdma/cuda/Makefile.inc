# The CUDA driver and the stream engine, as part of libvkrdma.
# SPDX-License-Identifier: BSD-3-Clause

include_HEADERS += vkrdma_cuda.h

libvkrdma_internal_la_SOURCES += \
	cuda/array.c \
	cuda/array.h \
	cuda/array_copy.c \
	cuda/array_map.c \
	cuda/boxes.c \
	cuda/boxes.h \
	cuda/copy.c \
	cuda/copy.h \
	cuda/detect.c \
	cuda/detect.h \
	cuda/detour.c \
	cuda/detour.h \
	cuda/device.c \
	cuda/device.h \
	cuda/driver.c \
	cuda/host.c \
	cuda/host.h \
	cuda/loader.c \
	cuda/loader.h \
	cuda/memory.c \
	cuda/memory.h \
	cuda/nic.c \
	cuda/nic.h \
	cuda/open.c \
	cuda/order.c \
	cuda/order.h \
	cuda/pointer.c \
	cuda/pointer.h \
	cuda/selftest.c \
	cuda/selftest.h \
	cuda/stream.c \
	cuda/stream.h \
	cuda/view.c \
	cuda/view.h \
	cuda/watch.c \
	cuda/watch.h
