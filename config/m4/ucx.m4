# Finds the installed UCX and the internal headers of the same version.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_UCX_INSTALLED], [
AC_ARG_WITH([ucx],
    [AS_HELP_STRING([--with-ucx=DIR],
                    [prefix of the installed UCX (default: ask pkg-config)])])
AC_MSG_CHECKING([for UCX])
AS_CASE([$with_ucx],
    [""|yes], [ucx_prefix=$($PKG_CONFIG --variable=prefix ucx 2>/dev/null)],
    [ucx_prefix=${with_ucx%/}])
AC_ARG_VAR([UCX_INFO], [what runs the ucx_info of that UCX, for a cross build])
ucx_info=${UCX_INFO:-$ucx_prefix/bin/ucx_info}
AS_IF([test -z "$ucx_prefix" || test ! -x "$ucx_info" ||
       test ! -f "$ucx_prefix/include/uct/api/uct.h"],
      [AC_MSG_ERROR([no UCX with headers and ucx_info was found${ucx_prefix:+ in $ucx_prefix}: install it, or give its prefix with --with-ucx=DIR])])

UCX_FULL_VERSION=$("$ucx_info" -v | sed -n 's/^# API headers version: //p')
UCX_SERIES=${UCX_FULL_VERSION%.*}
AC_MSG_RESULT([$UCX_FULL_VERSION in $ucx_prefix])
AS_CASE([$UCX_SERIES], [1.18|1.19|1.20|1.21|1.22|1.23], [],
        [AC_MSG_ERROR([UCX ${UCX_FULL_VERSION:-of unknown version} in $ucx_prefix is not supported: use 1.18 to 1.23])])

UCX_CPPFLAGS='-isystem $(top_builddir)/ucx-config'
UCX_PC_LIBS=-lucs
AS_IF([test "$ucx_prefix" != /usr], [
    ucx_libdir=$ucx_prefix/lib
    for dir in lib64 "lib/$($CC -print-multiarch 2>/dev/null)"; do
        test -f "$ucx_libdir/libucs.so" || ucx_libdir=$ucx_prefix/$dir
    done
    ucx_include="-isystem $ucx_prefix/include"
    UCX_CPPFLAGS="$UCX_CPPFLAGS $ucx_include"
    UCX_LDFLAGS="-L$ucx_libdir -Wl,-rpath,$ucx_libdir"
    dnl The prefix may hold an MPI too, which must not come before the one that
    dnl mpicc adds. The compiler passes -Wl,-L on after each -L.
    UCX_PC_CFLAGS="-idirafter$ucx_prefix/include"
    UCX_PC_LIBS="-Wl,-L$ucx_libdir -Wl,-rpath,$ucx_libdir -lucs"])
])

AC_DEFUN([VKRDMA_UCX_SOURCE], [
AC_MSG_CHECKING([for UCX's internal headers])
AS_IF([test ! -f "$UCX_SRC/src/uct/base/uct_md.h"],
      [AC_MSG_ERROR([no UCX source tree was found${UCX_SRC:+ in $UCX_SRC}: UCX does not install the headers that a transport needs, so unpack the source of UCX $UCX_FULL_VERSION and name it with --with-ucx-src=DIR (or see --without-ucx-src in docs/install.md)])])
UCX_SRC=$(cd "$UCX_SRC" && pwd)
ucx_src_version=$(sed -n -E 's/^define\(.ucx_ver_(major|minor|patch)., *(@<:@0-9@:>@+)\).*/\2/p' \
                      "$UCX_SRC/configure.ac" | paste -s -d . -)
AC_MSG_RESULT([$ucx_src_version in $UCX_SRC])
AS_IF([test "$ucx_src_version" != "$UCX_FULL_VERSION"],
      [AC_MSG_ERROR([$UCX_SRC holds UCX $ucx_src_version, but the installed UCX is $UCX_FULL_VERSION: internal structures differ between versions, so give --with-ucx-src the source of $UCX_FULL_VERSION])])
UCX_SRC_CPPFLAGS="-isystem $UCX_SRC/src"
VKRDMA_SUMMARY([UCX internals], [$UCX_SRC])
])

# With no source, each internal header that the project includes leads to the
# project's own declarations.
AC_DEFUN([VKRDMA_UCX_OWN_DECLARATIONS], [
AS_IF([test -z "$UCX_HAS_ABI"],
      [AC_MSG_ERROR([config/ucx-abi does not describe UCX $UCX_FULL_VERSION: unpack the source of that version and name it with --with-ucx-src=DIR])])
UCX_SRC_CPPFLAGS='-isystem $(top_builddir)/ucx-config/internal -I$(top_srcdir)/config/ucx-abi'
AC_CONFIG_COMMANDS([ucx-config/internal], [
    grep -v '^#' "$srcdir/config/ucx-abi/headers.txt" |
    while read -r header ours; do
        mkdir -p "ucx-config/internal/${header%/*}"
        echo "#include <$ours>" >"ucx-config/internal/$header"
    done])
VKRDMA_SUMMARY([UCX internals], [config/ucx-abi, for want of UCX's source])
])

# Structure layouts depend on how UCX was configured, which ucx_info tells.
AC_DEFUN([VKRDMA_UCX_CONFIG], [
AC_CONFIG_COMMANDS([ucx-config/config.h], [
    "$ucx_info" -b |
        grep -v -E '^#define (PACKAGE|VERSION|LT_OBJDIR|UCX_CONFIG_H)' \
        >ucx-config/config.h.new
    cmp -s ucx-config/config.h.new ucx-config/config.h ||
        cp ucx-config/config.h.new ucx-config/config.h
    rm ucx-config/config.h.new], [ucx_info='$ucx_info'])
])

AC_DEFUN([VKRDMA_CHECK_UCX], [
VKRDMA_UCX_INSTALLED
VKRDMA_SUMMARY([UCX], [$UCX_FULL_VERSION in $ucx_prefix])
VKRDMA_UCX_CONFIG

AC_ARG_VAR([UCX_SRC], [the default of --with-ucx-src])
AC_ARG_WITH([ucx-src],
    [AS_HELP_STRING([--with-ucx-src=DIR],
                    [source tree of the same UCX version; it is only read])],
    [UCX_SRC=$withval], [: "${UCX_SRC:=$VKRDMA_UCX_SRC}"])
AS_CASE([$UCX_FULL_VERSION], [1.18.1|1.19.1|1.20.1|1.22.0], [UCX_HAS_ABI=yes])
AS_IF([test "$UCX_SRC" = no], [VKRDMA_UCX_OWN_DECLARATIONS],
      [VKRDMA_UCX_SOURCE])

AC_SUBST([ucx_prefix])
AC_SUBST([ucx_libdir])
AC_SUBST([UCX_HAS_ABI])
AC_SUBST([UCX_CPPFLAGS])
AC_SUBST([UCX_SRC_CPPFLAGS])
AC_SUBST([UCX_LDFLAGS])
AC_SUBST([UCX_PC_CFLAGS])
AC_SUBST([UCX_PC_LIBS])
AC_SUBST([UCS_LIBS], [-lucs])
AC_SUBST([UCM_LIBS], [-lucm])
AC_SUBST([UCT_LIBS], [-luct])
AC_SUBST([UCP_LIBS], [-lucp])
])
