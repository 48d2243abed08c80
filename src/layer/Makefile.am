# The Vulkan layer. It needs only libc. libvkrdma links it, and so shares the
# copy that Vulkan's loader opens.
# SPDX-License-Identifier: BSD-3-Clause

lib_LTLIBRARIES     = libvkrdma_layer.la
nodist_vklayer_DATA = VkLayer_vkrdma.json

libvkrdma_layer_la_SOURCES = \
	buffer.c \
	device.c \
	dispatch.c \
	image.c \
	instance.c \
	layer.h \
	lookup.c \
	memory.c memory.h \
	queue.c queue.h \
	request.c request.h \
	rules.h \
	state.c state.h
libvkrdma_layer_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS)
libvkrdma_layer_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden \
	-fno-strict-aliasing
libvkrdma_layer_la_LDFLAGS  = -version-info 0:0:0 -Wl,-z,nodelete
