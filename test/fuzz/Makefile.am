# libFuzzer targets for what arrives from another process.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/fuzz
dist_suite_SCRIPTS = test_fuzz.sh
if HAVE_FUZZER
suite_PROGRAMS     = fuzz_handover fuzz_key
endif

AM_CFLAGS += $(FUZZER_FLAGS)

fuzz_handover_SOURCES = fuzz_handover.c fuzz.h parsers.c
fuzz_key_SOURCES      = fuzz_key.c parsers.c
