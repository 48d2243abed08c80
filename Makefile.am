# The order of the build, and the targets that install and run the tests.
# SPDX-License-Identifier: BSD-3-Clause

ACLOCAL_AMFLAGS = -I config/m4

# The tests stay out of "make" and "make install".
SUBDIRS      = src/preload src/layer src/vkrdma src/uct/vk_rdma src/mpi src/ompi \
               src/mpich src/tools src/python src/fortran src/cmake examples docs
DIST_SUBDIRS = $(SUBDIRS) test

pkgconfigdir   = $(libdir)/pkgconfig
pkgconfig_DATA = vkrdma.pc

EXTRA_DIST = CHANGELOG.md LICENSE VERSION autogen.sh config/ucx-abi contrib \
             pyproject.toml

distclean-local:
	rm -rf mpich-config ucx-config

# SUITES limits this to some directories of test/.
.PHONY: install-tests
install-tests:
if HAVE_CMOCKA
	rm -rf "$(DESTDIR)$(testdir)"
	$(MAKE) -C test all
	$(MAKE) -C test install
else
	@echo "the tests need cmocka: install it and run configure again" >&2
	@exit 1
endif

# The tests run on an installed tree, as users do. TESTFLAGS goes to run-tests.
check_root = $(abs_builddir)/check-root

check-local: all
	$(MAKE) DESTDIR="$(check_root)" install
	$(MAKE) DESTDIR="$(check_root)" install-tests
	VKRDMA_SRCDIR="$(abs_srcdir)" VKRDMA_BUILDDIR="$(abs_builddir)" \
	    "$(check_root)$(testdir)/run-tests" $(TESTFLAGS)

clean-local:
	test ! -f test/Makefile || $(MAKE) -C test clean
	rm -rf "$(check_root)"
