# The man pages. Those of the API are made from the comments in its headers.
# SPDX-License-Identifier: BSD-3-Clause

dist_man1_MANS = vkrdma-bench.1 vkrdma-info.1 vkrdma-run.1
EXTRA_DIST     = api.awk

api_headers = $(top_srcdir)/src/vkrdma/vkrdma.h \
              $(top_srcdir)/src/vkrdma/vkrdma_mpi.h \
              $(top_srcdir)/src/vkrdma/vkrdma_ucp.h \
              $(top_srcdir)/src/vkrdma/vkrdma_vulkan.h
if HAVE_CUDA
api_headers += $(top_srcdir)/src/vkrdma/vkrdma_cuda.h
endif

api_dir = $(DESTDIR)$(mandir)/man3

api.stamp: api.awk Makefile $(api_headers)
	$(AM_V_GEN)rm -rf api && mkdir api && \
	    $(AWK) -v dir=api -v version=$(VERSION) -f $(srcdir)/api.awk \
	        $(api_headers) && \
	    touch $@

all-local: api.stamp

install-data-local: api.stamp
	$(MKDIR_P) "$(api_dir)"
	$(INSTALL_DATA) api/*.3 "$(api_dir)"

uninstall-local: api.stamp
	for page in api/*.3; do rm -f "$(api_dir)/$${page#api/}"; done

clean-local:
	rm -rf api api.stamp
