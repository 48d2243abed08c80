# The table that configure ends with.
# SPDX-License-Identifier: BSD-3-Clause

# VKRDMA_SUMMARY(LABEL, TEXT) adds a row.
AC_DEFUN([VKRDMA_SUMMARY], [
vkrdma_summary="$vkrdma_summary
$(printf '  %-22s %s' "$1" "$2")"
])

# VKRDMA_LEFT_OUT(LABEL, WITH-VALUE, REASON) reports a missing optional part,
# which is an error if the user asked for it.
AC_DEFUN([VKRDMA_LEFT_OUT], [
AS_CASE([$2],
        [no], [VKRDMA_SUMMARY([$1], [left out on request])],
        [""|check], [VKRDMA_SUMMARY([$1], [left out: $3])],
        [AC_MSG_ERROR([$1 was requested, but $3])])
])

AC_DEFUN([VKRDMA_PRINT_SUMMARY], [
printf '\n%s%s\n\n' "$PACKAGE_STRING" "$vkrdma_summary"
])
