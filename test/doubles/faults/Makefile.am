# A Vulkan layer that makes lavapipe fail, run short, or look like a card.
# SPDX-License-Identifier: BSD-3-Clause

doublesdir = $(testdir)/doubles
layerdir   = $(doublesdir)/faults

dist_doubles_SCRIPTS = with-faults with-gpu
dist_layer_DATA      = fault_layer.json
layer_LTLIBRARIES    = fault_layer.la

fault_layer_la_SOURCES  = calls.h faults.h kernel.c kernel.h layer.c manner.c \
                          manner.h memory.c path.c queue.c strike.c
if HAVE_VERBS
fault_layer_la_SOURCES += nic.c
endif
fault_layer_la_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS) $(VERBS_CPPFLAGS)
fault_layer_la_CFLAGS   = $(BASE_CFLAGS) -fvisibility=hidden
fault_layer_la_LDFLAGS  = -module -avoid-version -Wl,-z,nodelete
fault_layer_la_LIBADD   = -ldl
