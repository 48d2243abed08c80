# Finds rdma-core's header. The library loads libibverbs at run time.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_CHECK_VERBS], [
AC_ARG_WITH([verbs],
    [AS_HELP_STRING([--without-verbs], [leave out the routes to RDMA NICs])])
VKRDMA_PKG_FLAGS([VERBS], [libibverbs])
AS_IF([test "$with_verbs" != no],
      [VKRDMA_CHECK_HEADER([infiniband/verbs.h], [$VERBS_CPPFLAGS],
                           [(void)ibv_reg_dmabuf_mr;], [have_verbs=yes])])
AS_IF([test "$have_verbs" = yes],
      [VKRDMA_SUMMARY([RDMA verbs], [yes])],
      [VKRDMA_LEFT_OUT([RDMA verbs], [$with_verbs],
           [the headers of rdma-core 34 or later were not found])])
AM_CONDITIONAL([HAVE_VERBS], [test "$have_verbs" = yes])
])
