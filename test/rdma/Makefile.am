# The routes to RDMA NICs, mostly in the Soft-RoCE guest.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/common/fixture.am

suitedir = $(testdir)/rdma

dist_suite_SCRIPTS = in-guest mpi-routes test_guest.sh test_info.sh \
                     test_programs.sh test_routes.sh
suite_PROGRAMS     = test_address test_address_only test_cards test_dmabuf \
                     test_drivers test_export test_fabric test_plain

memory_sources = memory.c memory.h
rig_sources    = rig.c rig.h $(memory_sources)

test_address_SOURCES      = test_address.c $(rig_sources)
test_address_only_SOURCES = test_address_only.c $(rig_sources)
test_cards_SOURCES        = test_cards.c $(memory_sources)
test_dmabuf_SOURCES       = test_dmabuf.c $(rig_sources)
test_drivers_SOURCES      = test_drivers.c rig.h $(memory_sources)
test_export_SOURCES       = test_export.c $(memory_sources)
test_plain_SOURCES        = test_plain.c $(rig_sources)
