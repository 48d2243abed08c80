# Tests of the launcher, ucx_perftest, the examples and the benchmark.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/tools
dist_suite_SCRIPTS = test_bench.sh test_example.sh test_perftest.sh test_run.sh \
                     test_verify.sh
dist_suite_DATA   += expect.sh
suite_PROGRAMS     = guarded
suite_LTLIBRARIES  = bad_send.la

# It is preloaded into programs that have no sanitizer's runtime
bad_send_la_CFLAGS  = $(AM_CFLAGS) -fno-sanitize=all
bad_send_la_LDFLAGS = -module -avoid-version
bad_send_la_LIBADD  = -ldl
