# Finds cmocka, which only the tests need.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_CHECK_CMOCKA], [
VKRDMA_PKG_FLAGS([CMOCKA], [cmocka])
AM_CONDITIONAL([HAVE_CMOCKA], [test -n "$CMOCKA_LIBS"])
AS_IF([test -n "$CMOCKA_LIBS"],
      [VKRDMA_SUMMARY([Tests], [yes])],
      [VKRDMA_LEFT_OUT([Tests], [check], [cmocka was not found])])
])
