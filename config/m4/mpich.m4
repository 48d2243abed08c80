# Finds MPICH's header. Its library is the program's, and is not linked.
# SPDX-License-Identifier: BSD-3-Clause

# UCX's directory may hold Open MPI's mpi.h, and MPICH's another UCX. So only
# that one file goes ahead of UCX's.
AC_DEFUN([VKRDMA_MPICH_HEADER], [
MPICH_CPPFLAGS="-I\$(top_builddir)/mpich-config -idirafter $mpich_include"
AC_CONFIG_COMMANDS([mpich-config/mpi.h],
    [ln -sf "$mpich_include/mpi.h" mpich-config/mpi.h],
    [mpich_include='$(cd "$mpich_include" && pwd)'])
])

AC_DEFUN([VKRDMA_CHECK_MPICH], [
AC_ARG_VAR([MPICH_PREFIX], [the default of --with-mpich])
AC_ARG_WITH([mpich],
    [AS_HELP_STRING([--with-mpich=DIR],
                    [prefix of MPICH (default: ask pkg-config)])])
AS_CASE([$with_mpich], [""|yes|no], [], [MPICH_PREFIX=${with_mpich%/}])
mpich_include=$MPICH_PREFIX/include
AS_IF([test -z "$MPICH_PREFIX"],
      [mpich_include=$($PKG_CONFIG --variable=includedir mpich 2>/dev/null)])
AS_IF([test "$with_mpi" = no], [: "${with_mpich:=no}"])

AS_IF([test "$with_mpich" != no && test -f "$mpich_include/mpi.h"],
      [VKRDMA_CHECK_HEADER([mpi.h], [-I$mpich_include],
           [_Static_assert(MPICH_NUMVERSION >= 40200000, "");],
           [have_mpich=yes])])
AS_IF([test "$have_mpich" = yes],
      [VKRDMA_MPICH_HEADER
       VKRDMA_SUMMARY([MPICH], [header in $mpich_include])],
      [VKRDMA_LEFT_OUT([MPICH], [$with_mpich],
           [mpi.h of MPICH 4.2 or later was not found (--with-mpich=DIR)])])
AC_SUBST([MPICH_CPPFLAGS])
VKRDMA_MPI_FLAGS([FOR_MPICH_CPPFLAGS], [mpich], [$(MPICH_CPPFLAGS)])
AM_CONDITIONAL([HAVE_MPICH], [test "$have_mpich" = yes])
AM_CONDITIONAL([HAVE_MPICH_LIBRARY],
               [test "$have_mpich" = yes && test -x "$MPICH_PREFIX/bin/mpiexec.hydra"])
])
