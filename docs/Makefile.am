# The manual.
# SPDX-License-Identifier: BSD-3-Clause

SUBDIRS = man

dist_doc_DATA = \
	architecture.md \
	configuration.md \
	cuda.md \
	guarantees.md \
	install.md \
	mpi.md \
	python.md \
	render.png \
	routes.md \
	testing.md \
	troubleshooting.md \
	vulkan.md
