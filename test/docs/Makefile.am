# Tests of the manual. Its code needs every optional part's headers.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/docs
dist_suite_SCRIPTS = test_docs.sh
dist_suite_DATA   += blocks.awk blocks.h
suite_DATA         = cppflags
CLEANFILES         = cppflags

cppflags: Makefile
	$(AM_V_GEN)echo '$(UCX_CPPFLAGS) $(VULKAN_CPPFLAGS) $(VMA_CPPFLAGS)' \
	    '$(CUDA_CPPFLAGS) $(MPI_CPPFLAGS)' >$@
