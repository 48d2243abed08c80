# Finds Open MPI, and the internal headers that its accelerator component needs.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_CHECK_OMPI], [
AC_ARG_WITH([mpi],
    [AS_HELP_STRING([--without-mpi], [leave out everything that needs MPI])])
VKRDMA_PKG_FLAGS([MPI], [ompi-c])
AS_IF([test "$with_mpi" != no && test -n "$MPI_LIBS"],
      [VKRDMA_CHECK_HEADER([mpi.h], [$MPI_CPPFLAGS], [], [have_mpi=yes])])
AS_IF([test "$have_mpi" = yes],
      [VKRDMA_SUMMARY([Open MPI], [$($PKG_CONFIG --modversion ompi-c)])],
      [MPI_CPPFLAGS= MPI_LIBS=
       VKRDMA_LEFT_OUT([Open MPI], [$with_mpi],
                       [ompi-c.pc is not on PKG_CONFIG_PATH])])
AM_CONDITIONAL([HAVE_MPI], [test "$have_mpi" = yes])

AC_ARG_VAR([OMPI_SRC], [the default of --with-ompi-src])
AC_ARG_WITH([ompi-src],
    [AS_HELP_STRING([--with-ompi-src=DIR],
                    [Open MPI's internal headers, where opal_config.h is])],
    [OMPI_SRC=$withval])
: "${OMPI_SRC:=$($PKG_CONFIG --variable=includedir ompi-c 2>/dev/null)/openmpi}"
dnl The headers may name _Float16, which this compiler may lack; it is not used.
ompi_src_flags="-isystem $OMPI_SRC -D_Float16=short"
ompi_reason="Open MPI 5's internal headers were not found (--with-ompi-src=DIR)"
AS_IF([test "$have_mpi" != yes], [ompi_reason="it needs Open MPI"],
      [test -f "$OMPI_SRC/opal/mca/accelerator/accelerator.h"],
      [ompi_reason="it needs Open MPI 5.0, and its headers in $OMPI_SRC"
       VKRDMA_CHECK_HEADER([opal/mca/accelerator/accelerator.h],
           [-include opal_config.h -include mpi.h $MPI_CPPFLAGS $ompi_src_flags],
           [mca_base_component_t version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0};
            _Static_assert(OPAL_MAJOR_VERSION == 5 && OPAL_MINOR_VERSION == 0 &&
                           OMPI_MAJOR_VERSION == 5 && OMPI_MINOR_VERSION == 0, "");
            (void)version;],
           [have_ompi_accel=yes])])
AS_IF([test "$have_ompi_accel" = yes],
      [OMPI_SRC_CPPFLAGS=$ompi_src_flags
       VKRDMA_SUMMARY([Open MPI accelerator], [headers in $OMPI_SRC])],
      [VKRDMA_LEFT_OUT([Open MPI accelerator], [$with_ompi_src], [$ompi_reason])])
AC_SUBST([OMPI_SRC_CPPFLAGS])
VKRDMA_MPI_FLAGS([FOR_OMPI_CPPFLAGS], [ompi],
    [$(MPI_CPPFLAGS) $(OMPI_SRC_CPPFLAGS) -idirafter $(top_srcdir)/src/ompi/fallback])
AM_CONDITIONAL([HAVE_OMPI_ACCEL], [test "$have_ompi_accel" = yes])
])
