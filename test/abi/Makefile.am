# Holds the public interface to the list in abi.txt.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/abi
dist_suite_SCRIPTS = test_abi.sh test_ucx.sh dump-abi
dist_suite_DATA   += abi.txt declarations.awk
