# vkrdma-info, which also uses the library's private interface.
# SPDX-License-Identifier: BSD-3-Clause

bin_PROGRAMS += vkrdma-info

vkrdma_info_SOURCES = info/info.c info/json.c info/survey.c info/survey.h \
                      info/text.c
vkrdma_info_LDADD   = $(LIBVKRDMA) $(UCP_LIBS) $(UCS_LIBS)
