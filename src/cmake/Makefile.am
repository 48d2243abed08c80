# The CMake package. configure fills in its two files.
# SPDX-License-Identifier: BSD-3-Clause

packagedir          = $(libdir)/cmake/vkrdma
nodist_package_DATA = vkrdma-config.cmake vkrdma-config-version.cmake
