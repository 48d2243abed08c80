# Finds the CUDA driver's header. The driver itself is loaded at run time.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_CHECK_CUDA], [
AC_ARG_VAR([CUDA_INCLUDE], [the directory of cuda.h, unless --with-cuda says])
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR],
                    [prefix of the CUDA toolkit (default: use it if found)])])
AS_CASE([$with_cuda],
    [""|yes|no], [: "${CUDA_INCLUDE:=${CUDA_HOME:-/usr/local/cuda}/include}"],
    [CUDA_INCLUDE=$with_cuda/include])
AS_IF([test -f "$CUDA_INCLUDE/cuda.h" && test "$CUDA_INCLUDE" != /usr/include],
      [CUDA_CPPFLAGS="-isystem $CUDA_INCLUDE"])
AS_IF([test "$with_cuda" != no],
      [VKRDMA_CHECK_HEADER([cuda.h], [$CUDA_CPPFLAGS],
           [char recent@<:@CUDA_VERSION >= 12000 ? 1 : -1@:>@;],
           [have_cuda=yes])])
AS_IF([test "$have_cuda" = yes],
      [VKRDMA_SUMMARY([CUDA], [yes])],
      [CUDA_CPPFLAGS=
       VKRDMA_LEFT_OUT([CUDA], [$with_cuda],
           [cuda.h of CUDA 12 or later was not found (--with-cuda=DIR)])])
AC_SUBST([CUDA_CPPFLAGS])
AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])
])
