# Probes that the macros of the dependencies share.
# SPDX-License-Identifier: BSD-3-Clause

# VKRDMA_CHECK_HEADER(HEADER, CPPFLAGS, CODE, IF-USABLE, IF-NOT) compiles CODE
# after HEADER.
AC_DEFUN([VKRDMA_CHECK_HEADER], [
AC_MSG_CHECKING([for a usable $1])
vkrdma_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $2"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <$1>]], [[$3]])],
                  [vkrdma_usable=yes], [vkrdma_usable=no])
CPPFLAGS=$vkrdma_saved_cppflags
AC_MSG_RESULT([$vkrdma_usable])
AS_IF([test $vkrdma_usable = yes], [$4], [$5])
])

# VKRDMA_MPI_FLAGS(VARIABLE, DIRECTORY, FLAGS) sets the flags that compile
# src/mpi and src/DIRECTORY for one MPI. Open MPI's headers redefine
# PACKAGE_VERSION.
AC_DEFUN([VKRDMA_MPI_FLAGS], [
$1='$(BASE_CPPFLAGS) -iquote $(top_srcdir)/src/$2 -I$(top_builddir)/src/mpi/for-$2 $3'
$1="[$]$1 -DVKRDMA_MPI_VERSION='\"$PACKAGE_VERSION\"'"
AC_SUBST([$1])
])

# VKRDMA_PKG_FLAGS(PREFIX, PACKAGE) sets PREFIX_CPPFLAGS and PREFIX_LIBS from
# pkg-config. The headers count as system headers, and the libraries are found
# at run time where they were found at link time.
AC_DEFUN([VKRDMA_PKG_FLAGS], [
$1_CPPFLAGS=$($PKG_CONFIG --cflags $2 2>/dev/null |
              sed -E 's/(^| )-I/\1-isystem /g')
$1_LIBS=$($PKG_CONFIG --libs $2 2>/dev/null |
          sed -E 's/(^| )-L(@<:@^ @:>@+)/\1-L\2 -Wl,-rpath,\2/g')
AC_SUBST([$1_CPPFLAGS])
AC_SUBST([$1_LIBS])
])
