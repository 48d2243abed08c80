# Tests that build programs against the installed tree: CMake, Fortran and pip.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/languages
dist_suite_SCRIPTS = test_cmake.sh test_fortran.sh test_pip.sh
EXTRA_DIST         = mistake.f90 sections.f90
