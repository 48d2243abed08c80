# The build's configuration; config/m4 has one macro file per dependency.
# SPDX-License-Identifier: BSD-3-Clause

AC_PREREQ([2.69])
AC_INIT([vk_rdma], m4_esyscmd_s([cat VERSION]), [], [vkrdma])
AC_CONFIG_SRCDIR([vkrdma.pc.in])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config/m4])
AC_CONFIG_HEADERS([vkrdma_config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wno-portability])
AM_SILENT_RULES([yes])
AC_SUBST([CONFIGURE_DEPENDENCIES], ['$(top_srcdir)/VERSION'])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AC_PROG_LN_S
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

VKRDMA_CHECK_UCX
VKRDMA_CHECK_VULKAN
VKRDMA_CHECK_GGML
VKRDMA_CHECK_CUDA
VKRDMA_CHECK_VERBS
VKRDMA_CHECK_OMPI
VKRDMA_CHECK_MPICH
VKRDMA_CHECK_PYTHON
VKRDMA_CHECK_CMOCKA
VKRDMA_LAYOUT
VKRDMA_COMPILER_FLAGS

AC_CONFIG_FILES([
    Makefile
    vkrdma.pc
    docs/Makefile
    docs/man/Makefile
    examples/Makefile
    src/cmake/Makefile
    src/cmake/vkrdma-config-version.cmake
    src/cmake/vkrdma-config.cmake
    src/fortran/Makefile
    src/layer/Makefile
    src/layer/VkLayer_vkrdma.json
    src/mpi/Makefile
    src/mpich/Makefile
    src/ompi/Makefile
    src/preload/Makefile
    src/python/Makefile
    src/tools/Makefile
    src/uct/vk_rdma/Makefile
    src/vkrdma/Makefile
    test/Makefile
    test/abi/Makefile
    test/common/Makefile
    test/copy/Makefile
    test/cuda/Makefile
    test/docs/Makefile
    test/doubles/Makefile
    test/doubles/cuda/Makefile
    test/doubles/faults/Makefile
    test/doubles/rdma/Makefile
    test/fault/Makefile
    test/fixture/Makefile
    test/fuzz/Makefile
    test/install/Makefile
    test/layer/Makefile
    test/base/Makefile
    test/languages/Makefile
    test/mem/Makefile
    test/mpi/Makefile
    test/mpich/Makefile
    test/order/Makefile
    test/python/Makefile
    test/rdma/Makefile
    test/tools/Makefile
    test/ucp/Makefile
    test/uct/Makefile
    test/vulkan/Makefile
])
AC_OUTPUT
VKRDMA_PRINT_SUMMARY
