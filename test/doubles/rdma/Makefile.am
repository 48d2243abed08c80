# Doubles for what Soft-RoCE and lavapipe lack.
# SPDX-License-Identifier: BSD-3-Clause

AM_CPPFLAGS = $(BASE_CPPFLAGS) $(VULKAN_CPPFLAGS) $(VERBS_CPPFLAGS)
AM_CFLAGS   = $(BASE_CFLAGS)
AM_LDFLAGS  = -module -avoid-version -Wl,-z,nodelete

doublesdir = $(testdir)/doubles
doubledir  = $(doublesdir)/rdma

dist_doubles_SCRIPTS = with-rdma-double
dist_double_DATA     = address_layer.json
double_LTLIBRARIES   = address_layer.la
if HAVE_VERBS
double_LTLIBRARIES  += fabric_double.la nic_double.la
endif

address_layer_la_SOURCES = address_layer.c nic_double.h
address_layer_la_LIBADD  = -ldl
fabric_double_la_SOURCES = fabric_double.c
fabric_double_la_LIBADD  = -ldl
nic_double_la_SOURCES    = nic_context.c nic_direct.c nic_double.c \
                           nic_double.h nic_parts.h
nic_double_la_LIBADD     = -ldl
