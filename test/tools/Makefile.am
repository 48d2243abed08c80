# Tests of the launcher, ucx_perftest, the examples and the benchmark.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/tools
dist_suite_SCRIPTS = test_bench.sh test_example.sh test_frames.sh test_mistakes.sh \
                     test_layers.sh test_perftest.sh test_run.sh \
                     test_train.sh test_verify.sh
dist_suite_DATA   += expect.sh
suite_PROGRAMS     = guarded mistakes
suite_LTLIBRARIES  = bad_send.la slow_mkdir.la
if HAVE_MPI
suite_PROGRAMS    += unlinked
endif

mistakes_LDADD    = $(LIBVKRDMA) $(UCP_LIBS)
unlinked_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
unlinked_LDADD    = $(MPI_LIBS) -ldl

slow_mkdir_la_CFLAGS  = $(bad_send_la_CFLAGS)
slow_mkdir_la_LDFLAGS = $(bad_send_la_LDFLAGS)

# It is preloaded into programs that have no sanitizer's runtime
bad_send_la_CFLAGS  = $(AM_CFLAGS) -fno-sanitize=all
bad_send_la_LDFLAGS = -module -avoid-version
bad_send_la_LIBADD  = -ldl
