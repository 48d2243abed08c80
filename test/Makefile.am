# The test runner and the order in which the suites are built.
# SPDX-License-Identifier: BSD-3-Clause

all_suites = abi fixture base mem copy vulkan uct ucp cuda mpi mpich order python \
             languages tools layer fault fuzz rdma docs install
SUITES     = $(all_suites)

SUBDIRS      = common doubles $(SUITES)
DIST_SUBDIRS = common doubles $(all_suites)

dist_test_SCRIPTS = run-cuda run-tests with-tcp
dist_test_DATA    = lsan.supp tap.awk tap.sh tsan.supp

install-data-hook:
	$(MKDIR_P) "$(DESTDIR)$(bindir)" "$(DESTDIR)$(libdir)"
	ln -sfn "$(TEST_TO_BIN)" "$(DESTDIR)$(testdir)/bin"
	ln -sfn "$(TEST_TO_BIN)/$(BIN_TO_LIB)" "$(DESTDIR)$(testdir)/lib"
