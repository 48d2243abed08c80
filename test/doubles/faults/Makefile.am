# A Vulkan layer that makes lavapipe fail, run short, or look discrete.
# SPDX-License-Identifier: BSD-3-Clause

doublesdir = $(testdir)/doubles
layerdir   = $(doublesdir)/faults

dist_doubles_SCRIPTS = with-faults
dist_layer_DATA      = fault_layer.json
layer_LTLIBRARIES    = fault_layer.la

fault_layer_la_SOURCES  = calls.h faults.h layer.c memory.c path.c strike.c
fault_layer_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS)
fault_layer_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
fault_layer_la_LDFLAGS  = -module -avoid-version -Wl,-z,nodelete
fault_layer_la_LIBADD   = -ldl
