# The compiler and linker flags that every directory uses.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_COMPILER_FLAGS], [
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AC_ARG_ENABLE([sanitize],
    [AS_HELP_STRING([--enable-sanitize=LIST], [build with -fsanitize=LIST])])
AC_ARG_ENABLE([assertions],
    [AS_HELP_STRING([--enable-assertions],
                    [check invariants and the order of locks (default: only with a sanitizer)])],
    [], [enable_assertions=${enable_sanitize:-no}])
AC_DEFINE_UNQUOTED([VKRDMA_ASSERTIONS],
                   [$(test "$enable_assertions" = no && echo 0 || echo 1)],
                   [1 to check invariants and the order of locks])

# Tables of operations fix their functions' parameters, used or not, and UCX's
# config tables end in {NULL}.
common_flags="-pthread -Wall -Wextra -Wno-unused-parameter"
common_flags="$common_flags -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [common_flags="$common_flags -Werror"])
AS_IF([test "${enable_sanitize:-no}" != no],
      [sanitize_flags="-fsanitize=$enable_sanitize -fno-sanitize-recover=all"
       common_flags="$common_flags $sanitize_flags -fno-omit-frame-pointer"
       VKRDMA_SUMMARY([Sanitizers], [$enable_sanitize])])

AC_MSG_CHECKING([for libFuzzer])
AC_SUBST([FUZZER_FLAGS], [-fsanitize=fuzzer])
vkrdma_saved_cflags=$CFLAGS
CFLAGS="$CFLAGS $FUZZER_FLAGS"
AC_LINK_IFELSE([AC_LANG_SOURCE([[int LLVMFuzzerTestOneInput(void) { return 0; }]])],
               [have_fuzzer=yes], [have_fuzzer=no])
CFLAGS=$vkrdma_saved_cflags
AC_MSG_RESULT([$have_fuzzer])
AM_CONDITIONAL([HAVE_FUZZER], [test $have_fuzzer = yes])

AC_SUBST([BASE_CFLAGS], ["-std=gnu11 $common_flags"])
AC_SUBST([BASE_CXXFLAGS], ["-std=c++17 $common_flags"])
AC_SUBST([BASE_CPPFLAGS],
         ['-D_GNU_SOURCE -include vkrdma_config.h -I$(top_srcdir)/src -I$(top_srcdir)/src/vkrdma $(UCX_CPPFLAGS)'])
dnl Debian's libtool does not show the linker what libvkrdma itself needs.
AC_SUBST([BASE_LDFLAGS],
         ['-Wl,--enable-new-dtags -Wl,-rpath-link,$(top_builddir)/src/preload/.libs:$(top_builddir)/src/layer/.libs $(UCX_LDFLAGS)'])
AC_SUBST([LIBVKRDMA], ['$(top_builddir)/src/vkrdma/libvkrdma.la'])
])
