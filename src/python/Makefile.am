# The Python module. It uses ctypes, so one copy serves every interpreter.
# SPDX-License-Identifier: BSD-3-Clause

packagedir = $(pymoduledir)/vkrdma
sources    = vkrdma/__init__.py vkrdma/_array.py vkrdma/_dlpack.py \
             vkrdma/_layer.py \
             vkrdma/_library.py vkrdma/_sequence.py vkrdma/py.typed
EXTRA_DIST = $(sources)

if HAVE_PYTHON
package_DATA = $(sources)
endif

uninstall-local:
	rm -rf "$(DESTDIR)$(packagedir)/__pycache__"
