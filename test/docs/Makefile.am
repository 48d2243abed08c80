# Tests of the manual. Its code needs every optional part's headers.
# SPDX-License-Identifier: BSD-3-Clause

include $(top_srcdir)/test/suite.am

suitedir           = $(testdir)/docs
dist_suite_SCRIPTS = test_docs.sh test_follow.sh
dist_suite_DATA   += blocks.awk blocks.h fragments.awk put.c steps.awk
suite_DATA         = cppflags

EXTRA_DIST =
shaders    = double.comp
include $(top_srcdir)/config/shader.am
CLEANFILES += cppflags fragment*.h

# It takes the examples' boilerplate, and so needs all that vkrdma-render does.
if HAVE_OMPI_ACCEL
if HAVE_GLSLANG
if HAVE_VMA
suite_PROGRAMS = test_vulkan_page
BUILT_SOURCES += fragments.h
endif
endif
endif

examples = $(top_builddir)/examples
test_vulkan_page_CPPFLAGS = -I$(top_srcdir)/examples $(AM_CPPFLAGS) \
                            $(VMA_CPPFLAGS) $(MPI_CPPFLAGS)
test_vulkan_page_LDADD    = $(examples)/common/gpu.$(OBJEXT) \
                            $(examples)/render/vma.$(OBJEXT) $(LIBVKRDMA) \
                            $(VULKAN_LIBS) $(MPI_LIBS) $(UCS_LIBS) -lstdc++

fragments.h: $(top_srcdir)/docs/vulkan.md fragments.awk
	$(AM_V_GEN)$(AWK) -f $(srcdir)/fragments.awk $< >$@

cppflags: Makefile
	$(AM_V_GEN)echo '$(UCX_CPPFLAGS) $(VULKAN_CPPFLAGS) $(VMA_CPPFLAGS)' \
	    '$(CUDA_CPPFLAGS) $(MPI_CPPFLAGS)' >$@
