# The library's use of RDMA NICs: trial registration and loopback copies.
# SPDX-License-Identifier: BSD-3-Clause

libvkrdma_internal_la_SOURCES += core/nic.h

if HAVE_VERBS
libvkrdma_internal_la_SOURCES += \
	nic/engine.c \
	nic/loopback.c \
	nic/loopback.h \
	nic/settings.c \
	nic/settings.h \
	nic/verbs.c \
	nic/verbs.h
endif
