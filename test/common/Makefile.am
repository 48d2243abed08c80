# The fixture that all C tests share; they link it through fixture.am.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
noinst_LIBRARIES = libfixture.a
endif

libfixture_a_CPPFLAGS = $(BASE_CPPFLAGS) -I$(top_srcdir)/test \
                        $(CMOCKA_CPPFLAGS) $(VULKAN_CPPFLAGS)
libfixture_a_CFLAGS   = $(BASE_CFLAGS)
libfixture_a_SOURCES  = \
	arena.c \
	buffer.c buffer.h \
	cable.c cable.h \
	case.c case.h \
	counters.c counters.h \
	device.c device.h \
	domain.c domain.h \
	fixture.h \
	node.c node.h \
	output.c output.h \
	private.h \
	reduction.c reduction.h \
	serve.c \
	strided.c strided.h \
	transfer.c transfer.h \
	usage.c \
	vk_memory.c \
	worker.c worker.h
