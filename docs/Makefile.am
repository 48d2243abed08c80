# The manual.
# SPDX-License-Identifier: BSD-3-Clause

SUBDIRS = man
