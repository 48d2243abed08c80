# Finds Python, for the Python module.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_CHECK_PYTHON], [
AC_ARG_WITH([python],
    [AS_HELP_STRING([--without-python], [leave out the Python module])])
AC_ARG_VAR([PYTHON], [the Python 3 interpreter])
AS_IF([test "$with_python" != no], [AC_PATH_PROG([PYTHON], [python3])],
      [PYTHON=])
AS_IF([test -n "$PYTHON"],
      [VKRDMA_SUMMARY([Python], [$PYTHON])],
      [VKRDMA_LEFT_OUT([Python], [$with_python], [python3 was not found])])
AM_CONDITIONAL([HAVE_PYTHON], [test -n "$PYTHON"])
])
