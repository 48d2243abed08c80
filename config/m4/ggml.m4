# Finds ggml with its Vulkan back end, which one example needs.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_CHECK_GGML], [
AC_ARG_VAR([GGML_PREFIX], [where ggml or llama.cpp is installed, for an example])
AS_IF([test -n "$GGML_PREFIX"],
      [GGML_CPPFLAGS="-isystem $GGML_PREFIX/include"
       GGML_LIBS="-L$GGML_PREFIX/lib -Wl,-rpath,$GGML_PREFIX/lib"])
GGML_LIBS="$GGML_LIBS -lggml-vulkan -lggml-cpu -lggml-base"
AC_SUBST([GGML_CPPFLAGS])
AC_SUBST([GGML_LIBS])

AC_MSG_CHECKING([for ggml's Vulkan back end])
vkrdma_saved_cppflags=$CPPFLAGS vkrdma_saved_libs=$LIBS
CPPFLAGS="$CPPFLAGS $GGML_CPPFLAGS" LIBS="$LIBS $VULKAN_LIBS $GGML_LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <ggml-vulkan.h>]],
                                [[return !ggml_backend_vk_init(0);]])],
               [have_ggml=yes], [have_ggml=no])
CPPFLAGS=$vkrdma_saved_cppflags LIBS=$vkrdma_saved_libs
AC_MSG_RESULT([$have_ggml])

AM_CONDITIONAL([HAVE_GGML], [test $have_ggml = yes])
AS_IF([test $have_ggml = yes],
      [VKRDMA_SUMMARY([ggml example], [yes])],
      [VKRDMA_LEFT_OUT([ggml example], [check],
                       [set GGML_PREFIX to a ggml with the Vulkan back end])])
])
