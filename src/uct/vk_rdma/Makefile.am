# The UCT module. UCX never unloads what it has been given pointers into.
# SPDX-License-Identifier: BSD-3-Clause

module_LTLIBRARIES = libuct_vkrdma.la

libuct_vkrdma_la_CPPFLAGS = $(BASE_CPPFLAGS) $(UCX_SRC_CPPFLAGS)
libuct_vkrdma_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
libuct_vkrdma_la_LDFLAGS  = $(MODULE_RPATH) $(BASE_LDFLAGS) \
	-version-info 0:0:0 -Wl,-z,nodelete -Wl,-z,lazy
libuct_vkrdma_la_LIBADD   = $(LIBVKRDMA) $(UCP_LIBS) $(UCT_LIBS) $(UCS_LIBS) \
	$(UCM_LIBS) -ldl

libuct_vkrdma_la_SOURCES = \
	vk_rdma_calls.c \
	vk_rdma_calls.h \
	vk_rdma_claim.c \
	vk_rdma_claim.h \
	vk_rdma_copy_md.c \
	vk_rdma_ep.c \
	vk_rdma_ep.h \
	vk_rdma_events.c \
	vk_rdma_events.h \
	vk_rdma_failure.c \
	vk_rdma_failure.h \
	vk_rdma_ib.c \
	vk_rdma_ib.h \
	vk_rdma_iface.c \
	vk_rdma_iface.h \
	vk_rdma_md.c \
	vk_rdma_md.h \
	vk_rdma_memh.c \
	vk_rdma_memh.h \
	vk_rdma_module.c \
	vk_rdma_opaque.c \
	vk_rdma_opaque.h \
	vk_rdma_peer_md.c \
	vk_rdma_peers.c \
	vk_rdma_peers.h \
	vk_rdma_perf.c \
	vk_rdma_stamp.c \
	vk_rdma_stamp.h \
	vk_rdma_state.h \
	vk_rdma_tcp.c \
	vk_rdma_tcp.h \
	vk_rdma_topo.c \
	vk_rdma_topo.h \
	vk_rdma_types.c \
	vk_rdma_types.h \
	vk_rdma_version.h \
	vk_rdma_wakeup.c \
	vk_rdma_wakeup.h
