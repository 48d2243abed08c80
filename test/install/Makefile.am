# Tests of configure, the installed tree, the set-up and the test runner.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/install
dist_suite_SCRIPTS = test_configure.sh test_install.sh test_own_ucx.sh \
                     test_runner.sh test_setup.sh
EXTRA_DIST         = installed.sh try-heat
