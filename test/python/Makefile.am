# Tests of the Python module.
# SPDX-License-Identifier: BSD-3-Clause

suitedir   = $(testdir)/python
scripts    = arrays.py messages.py tap.py views.py
EXTRA_DIST = $(scripts) tests.list with-modules

if HAVE_PYTHON
suite_DATA    = $(scripts) tests.list
suite_SCRIPTS = with-modules
endif
