# Tests under faults: of peers, drivers, limits, keys and settings.
# SPDX-License-Identifier: BSD-3-Clause

if HAVE_CMOCKA
include $(top_srcdir)/test/common/fixture.am

suitedir       = $(testdir)/fault
suite_PROGRAMS = \
	test_containers \
	test_driver \
	test_fork \
	test_freed \
	test_heap \
	test_huge \
	test_keys \
	test_lifetime \
	test_limits \
	test_model \
	test_peers \
	test_process \
	test_rendezvous \
	test_settings \
	test_staging \
	test_stopped \
	test_threads

noinst_HEADERS = interruptions.h layer.h peers.h
endif
