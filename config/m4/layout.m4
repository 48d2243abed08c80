# Where things are installed, and the relative paths that let the tree move.
# SPDX-License-Identifier: BSD-3-Clause

# VKRDMA_RELATIVE(VARIABLE, FROM, TO), where FROM and TO may hold ${prefix}.
AC_DEFUN([VKRDMA_RELATIVE], [
$1=$(test "$prefix" = NONE && prefix=$ac_default_prefix
     test "$exec_prefix" = NONE && exec_prefix=$prefix
     eval "eval realpath -ms --relative-to=\"$2\" \"$3\"")
])

AC_DEFUN([VKRDMA_LAYOUT], [
AC_SUBST([moduledir], ['${libdir}/vkrdma/ucx-'$UCX_SERIES])
AC_SUBST([ompidir], ['${libdir}/vkrdma/openmpi'])
AC_SUBST([pymoduledir], ['${libdir}/vkrdma/python'])
AC_SUBST([vklayerdir], ['${datarootdir}/vulkan/explicit_layer.d'])
AC_SUBST([testdir], ['${libexecdir}/vkrdma/test'])

VKRDMA_RELATIVE([BIN_TO_LIB], [$bindir], [$libdir])
VKRDMA_RELATIVE([lib_to_bin], [$libdir], [$bindir])
VKRDMA_RELATIVE([suite_to_lib], [$libexecdir/vkrdma/test/suite], [$libdir])
VKRDMA_RELATIVE([TEST_TO_BIN], [$libexecdir/vkrdma/test], [$bindir])
layer_dir=$datarootdir/vulkan/explicit_layer.d
VKRDMA_RELATIVE([LAYER_TO_LIB], [$layer_dir], [$libdir])
VKRDMA_RELATIVE([lib_to_layer], [$libdir], [$layer_dir])
VKRDMA_RELATIVE([lib_to_include], [$libdir], [$includedir])
AC_SUBST([lib_to_bin])
AC_SUBST([lib_to_include])
AC_SUBST([BIN_TO_LIB])
AC_SUBST([LAYER_TO_LIB])
AC_SUBST([TEST_TO_BIN])
AC_DEFINE_UNQUOTED([VKRDMA_BIN_TO_LIB], ["$BIN_TO_LIB"],
                   [The directory of libvkrdma, seen from that of the tools])
AC_DEFINE_UNQUOTED([VKRDMA_LIB_TO_BIN], ["$lib_to_bin"],
                   [The directory of the tools, seen from that of libvkrdma])
AC_DEFINE_UNQUOTED([VKRDMA_LIB_TO_LAYER], ["$lib_to_layer"],
                   [The directory of the layer's manifest, seen from libvkrdma's])
AC_DEFINE_UNQUOTED([VKRDMA_UCX_SERIES], ["$UCX_SERIES"],
                   [Major and minor version of the UCX that this build is for])

# libtool would put the absolute path ahead of these, and a staged or copied
# tree would then load the library of another.
hardcode_into_libs=no
AC_SUBST([BIN_RPATH], ["-Wl,-rpath,'\$\$ORIGIN/$BIN_TO_LIB'"])
AC_SUBST([MODULE_RPATH], ["-Wl,-rpath,'\$\$ORIGIN/../..'"])
AC_SUBST([TEST_RPATH], ["-Wl,-rpath,'\$\$ORIGIN/$suite_to_lib'"])

# Programs need no run path to a library in the system's own directories.
AS_IF([test "$prefix" != /usr], [PC_RPATH='-Wl,-rpath,${libdir}'])
AC_SUBST([PC_RPATH])

# Linked ahead of MPI and UCX, these do what they do when they are preloaded.
PC_AHEAD=-lvkrdma_ucx
LIBVKRDMA_AHEAD='$(top_builddir)/src/preload/libvkrdma_ucx.la'
AS_IF([test "$have_ompi_accel" = yes],
      [PC_AHEAD="-lvkrdma_mpi $PC_AHEAD"
       LIBVKRDMA_AHEAD='$(top_builddir)/src/ompi/libvkrdma_mpi.la '$LIBVKRDMA_AHEAD])
AC_SUBST([PC_AHEAD])
AC_SUBST([ahead], [$(echo " $PC_AHEAD" | sed 's/ -l/ /g; s/^ //')])
AC_SUBST([LIBVKRDMA_AHEAD])
VKRDMA_SUMMARY([Prefix], [$(test "$prefix" = NONE && echo "$ac_default_prefix" || echo "$prefix")])
])
