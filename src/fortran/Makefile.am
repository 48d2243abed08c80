# The Fortran module. Each program compiles it, so this build needs no Fortran.
# SPDX-License-Identifier: BSD-3-Clause

include_HEADERS = vkrdma.f90
