# A stand-in for the CUDA driver. It is linked without libtool, so that the
# tests get no run path to it and find a real driver where there is one.
# SPDX-License-Identifier: BSD-3-Clause

doublesdir = $(testdir)/doubles
doubledir  = $(doublesdir)/cuda

if HAVE_CUDA
dist_doubles_SCRIPTS = with-cuda
double_PROGRAMS      = libcuda.so.1
endif

libcuda_so_1_SOURCES  = array.c copy.c device.c double.h held.c memory.c \
                        module.c nic.c order.c ptx.c ptx.h share.c ../faults/path.c
libcuda_so_1_CPPFLAGS = $(BASE_CPPFLAGS) $(CUDA_CPPFLAGS) $(VULKAN_CPPFLAGS)
libcuda_so_1_CFLAGS   = $(BASE_CFLAGS) -fPIC
libcuda_so_1_LDADD    = -ldl -lpthread
libcuda_so_1_LINK     = $(CCLD) $(libcuda_so_1_CFLAGS) $(CFLAGS) $(LDFLAGS) \
                        $(BASE_LDFLAGS) -shared -Wl,-soname,libcuda.so.1 \
                        -Wl,-Bsymbolic -o $@
